import type { auditRoutes } from '../../protocol/routes/audit.ts';
import { ADMIN_LOG } from '../../store/audit.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function auditHandlers({ store, tenants }: Services): Handlers<keyof typeof auditRoutes> {
  return {
    listAudit: ({ tenant, query }) => store.forTenant(tenant).audit.list(query),
    async listTenantAudit({ params, query }) {
      await tenants.get(params.tenant);
      return store.forTenant(params.tenant).audit.list(query);
    },
    listAdminAudit: ({ query }) => store.forTenant(ADMIN_LOG).audit.list(query),
  };
}
