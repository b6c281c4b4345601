import type { usageRoutes } from '../../protocol/routes/usage.ts';
import type { UsageQuery } from '../../protocol/usage-reports.ts';
import { setBudget } from '../../runtime/conversations/budget.ts';
import { reportUsage } from '../../tenants/usage.ts';
import { Reply } from '../http/exchange.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function usageHandlers({ store, tenants }: Services): Handlers<keyof typeof usageRoutes> {
  async function report(
    ids: string[],
    byTenant: boolean,
    { query, signal }: { query: UsageQuery; signal: AbortSignal },
  ) {
    const found = await reportUsage(
      ids.values().map((id) => store.forTenant(id)),
      query,
      { byTenant, signal },
    );
    if (query.format === 'json') return found;
    const { toCsv } = await import('../../tenants/usage-csv.ts');
    return Reply.download('text/csv; charset=utf-8', toCsv(found, query, byTenant), {
      'content-disposition': 'attachment; filename="usage.csv"',
    });
  }

  return {
    getUsage: (call) => report([call.tenant], false, call),
    async getTenantsUsage(call) {
      const { tenant } = call.query;
      const chosen = tenant === undefined ? tenants.all() : [await tenants.get(tenant)];
      return report(await Array.fromAsync(chosen, ({ id }) => id), true, call);
    },
    putConversationBudget: ({ tenant, params, body }) =>
      setBudget(store, { tenant, agent: params.name, id: params.id }, body),
  };
}
