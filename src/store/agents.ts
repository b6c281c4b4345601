import { sql } from 'kysely';
import type { Agent, AgentDefinition } from '../protocol/agents.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import { toPage } from './paging.ts';
import { preparedRow } from './prepared.ts';
import type { Db, Schema } from './schema.ts';
import { bytesIn, type Growth, type TenantTotals } from './totals.ts';

function toAgent(row: Schema['agents']): Agent {
  const definition = JSON.parse(row.definition) as AgentDefinition;
  return { name: row.name, ...definition, createdAt: row.created_at, updatedAt: row.updated_at };
}

const allOf = (db: Db, tenant: string) => db.selectFrom('agents').selectAll().where('tenant', '=', tenant);
const getOne = preparedRow((db, tenant: string, name: string) => allOf(db, tenant).where('name', '=', name));

export function agentQueries(db: Db, tenant: string, totals: TenantTotals) {
  const agents = () => allOf(db, tenant);

  /** Definitions count towards the tenant's storage. */
  async function remove(trx: Db, name: string, growth: Growth) {
    await totals.lock(`agents of ${tenant}`)?.execute(trx);
    const query = trx.deleteFrom('agents').where('tenant', '=', tenant).where('name', '=', name);
    const removed = await query.returning(['created_at', sql<number>`octet_length(definition)`.as('bytes')]).execute();
    growth.bytes -= bytesIn(removed);
    return removed[0];
  }

  return {
    put(name: string, given: AgentDefinition): Promise<Agent> {
      return totals.within(async (trx, growth) => {
        const [definition, updated_at] = [JSON.stringify(given), Date.now()];
        const created_at = (await remove(trx, name, growth))?.created_at ?? updated_at;
        const row = { tenant, name, definition, created_at, updated_at };
        await trx.insertInto('agents').values(row).execute();
        growth.bytes += Buffer.byteLength(definition);
        return toAgent(row);
      });
    },

    async get(name: string): Promise<Agent | undefined> {
      const row = await getOne(db, tenant, name);
      return row && toAgent(row);
    },

    async list({ after = '', limit }: PageQuery): Promise<Page<Agent>> {
      const query = agents().where('name', '>', after).orderBy('name');
      return toPage((await query.limit(limit + 1).execute()).map(toAgent), limit, (agent) => agent.name);
    },

    delete: (name: string): Promise<boolean> =>
      totals.regardless(async (trx, growth) => (await remove(trx, name, growth)) !== undefined),
  };
}
