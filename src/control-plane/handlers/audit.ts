import type { auditRoutes } from '../../protocol/routes/audit.ts';
import { ADMIN_LOG } from '../../store/audit.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function auditHandlers({ store, tenants }: Services): Handlers<keyof typeof auditRoutes> {
  return {
    listAudit: ({ tenant, query, signal }) => store.forTenant(tenant).audit.list(query, signal),
    async listTenantAudit({ params, query, signal }) {
      await tenants.get(params.tenant);
      return store.forTenant(params.tenant).audit.list(query, signal);
    },
    listAdminAudit: ({ query, signal }) => store.forTenant(ADMIN_LOG).audit.list(query, signal),
  };
}
