import type { tenantLifecycleRoutes } from '../../protocol/routes/tenant-lifecycle.ts';
import type { Tenant, TenantState } from '../../protocol/tenants.ts';
import { toReviewJob } from '../../review/service/records.ts';
import { Bell } from '../../runtime/bell.ts';
import type { Transitions } from '../../runtime/tenants/transitions.ts';
import { tenantDeleting, tenantNotFound } from '../../tenants/tenants.ts';
import { Reply } from '../http/exchange.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function tenantLifecycleHandlers(
  services: Services,
  transitions: Transitions,
): Handlers<keyof typeof tenantLifecycleRoutes> {
  const { store, access } = services;
  const bell = new Bell();

  async function existing(id: string): Promise<Tenant> {
    const tenant = await store.tenants.get(id);
    if (!tenant) throw tenantNotFound(id);
    return tenant;
  }

  async function request(id: string, from: TenantState[], to: TenantState, abandonSandboxes?: boolean) {
    const before = await existing(id);
    if (before.state === 'deleting' && to !== 'deleting') throw tenantDeleting(id);
    await store.transitions.request(id, from, to, abandonSandboxes);
    store.tenants.forget(id);
    await access.recheck(id);
    await transitions.attend();
    return before;
  }

  /** The tenant once it has left `state`, or is stuck in it. Undefined if it is gone. */
  function outcome({ id, createdAt }: Tenant, state: TenantState, waiting: { waitMs: number; signal: AbortSignal }) {
    const read = () => store.tenants.get(id).then((tenant) => (tenant?.createdAt === createdAt ? tenant : undefined));
    return bell.until(id, waiting, read, (tenant) => tenant?.state !== state || tenant.problem !== undefined);
  }

  return {
    async suspendTenant({ params: { tenant: id }, query: { waitMs }, signal }) {
      const before = await request(id, ['active', 'suspending'], 'suspending');
      const tenant = await outcome(before, 'suspending', { waitMs, signal });
      if (!tenant) throw tenantNotFound(id);
      store.tenants.forget(id);
      return Reply.json(tenant).withStatus(tenant.state === 'suspending' ? 202 : 200);
    },

    async resumeTenant({ params }) {
      await request(params.tenant, ['suspending', 'suspended'], 'active');
      return existing(params.tenant);
    },

    async exportTenant({ params, signal }) {
      const { TenantExport } = await import('../../runtime/tenants/export.ts');
      const tenant = await existing(params.tenant);
      if (tenant.state === 'deleting') throw tenantDeleting(tenant.id);
      const archive = new TenantExport(services, tenant, signal).archive(toReviewJob);
      return Reply.download('application/gzip', archive, {
        'content-disposition': `attachment; filename="${tenant.id}.tar.gz"`,
      });
    },

    async deleteTenant({ params: { tenant: id }, query: { waitMs, abandonSandboxes }, signal }) {
      const before = await request(id, ['active', 'suspending', 'suspended', 'deleting'], 'deleting', abandonSandboxes);
      const tenant = await outcome(before, 'deleting', { waitMs, signal });
      store.tenants.forget(id);
      return Reply.json({ id, deleted: !tenant, problem: tenant?.problem }).withStatus(tenant ? 202 : 200);
    },
  };
}
