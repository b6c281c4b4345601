import type { Agent, AgentDefinition } from '../protocol/agents.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import { toPage } from './paging.ts';
import { preparedRow } from './prepared.ts';
import type { Db, Schema } from './schema.ts';

function toAgent(row: Schema['agents']): Agent {
  const definition = JSON.parse(row.definition) as AgentDefinition;
  return { name: row.name, ...definition, createdAt: row.created_at, updatedAt: row.updated_at };
}

const allOf = (db: Db, tenant: string) => db.selectFrom('agents').selectAll().where('tenant', '=', tenant);
const getOne = preparedRow((db, tenant: string, name: string) => allOf(db, tenant).where('name', '=', name));

export function agentQueries(db: Db, tenant: string) {
  const agents = () => allOf(db, tenant);

  return {
    async put(name: string, definition: AgentDefinition): Promise<Agent> {
      const changed = { definition: JSON.stringify(definition), updated_at: Date.now() };
      const row = await db
        .insertInto('agents')
        .values({ tenant, name, created_at: changed.updated_at, ...changed })
        .onConflict((conflict) => conflict.columns(['tenant', 'name']).doUpdateSet(changed))
        .returningAll()
        .executeTakeFirstOrThrow();
      return toAgent(row);
    },

    async get(name: string): Promise<Agent | undefined> {
      const row = await getOne(db, tenant, name);
      return row && toAgent(row);
    },

    async list({ after = '', limit }: PageQuery): Promise<Page<Agent>> {
      const query = agents().where('name', '>', after).orderBy('name');
      return toPage((await query.limit(limit + 1).execute()).map(toAgent), limit, (agent) => agent.name);
    },

    async delete(name: string): Promise<boolean> {
      const query = db.deleteFrom('agents').where('tenant', '=', tenant).where('name', '=', name);
      return (await query.executeTakeFirst()).numDeletedRows > 0;
    },
  };
}
