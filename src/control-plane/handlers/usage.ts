import type { usageRoutes } from '../../protocol/routes/usage.ts';
import { columnsOf, UsageTotal, type UsageQuery } from '../../protocol/usage-reports.ts';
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

    const columns = columnsOf(query, byTenant);
    const measures = UsageTotal.keyof().options;
    const rows = found.items.map((item) => [
      ...Object.values(columns).map((cellOf) => cellOf(item)),
      ...measures.map((name) => item[name]),
    ]);
    const { stringify } = await import('csv-stringify/sync');
    const csv = stringify([[...Object.keys(columns), ...measures], ...rows], {
      escape_formulas: true,
      quoted_string: true,
      record_delimiter: 'windows',
      // A small cost would be written with an exponent.
      cast: { number: (value) => (value > 0 && value < 1e-6 ? value.toFixed(9) : String(value)) },
    });
    return Reply.download('text/csv; charset=utf-8', csv, {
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
