import type { PageQuery } from '../protocol/common.ts';
import type { Binding } from '../protocol/network.ts';
import type { SecretInfo } from '../protocol/tenants.ts';
import { countOf, pageByName } from './paging.ts';
import { prepared } from './prepared.ts';
import type { Db, Schema } from './schema.ts';

const bindingOf = (stored: string | null): Binding | undefined =>
  stored ? (JSON.parse(stored) as Binding) : undefined;

const toInfo = (row: Pick<Schema['secrets'], 'name' | 'binding' | 'updated_at'>): SecretInfo => ({
  name: row.name,
  ...bindingOf(row.binding),
  updatedAt: row.updated_at,
});

const allOf = (db: Db, tenant: string) => db.selectFrom('secrets').where('tenant', '=', tenant);
const getNamed = prepared((db, tenant: string, ...names: string[]) =>
  allOf(db, tenant).select(['name', 'sealed', 'binding']).where('name', 'in', names),
);

export function secretQueries(db: Db, tenant: string) {
  const secrets = () => allOf(db, tenant);

  return {
    /** Without `binding`, a secret keeps the one that it has. */
    async put(name: string, sealed: Uint8Array, binding?: Binding | null): Promise<SecretInfo> {
      const changed = { sealed, binding: binding && JSON.stringify(binding), updated_at: Date.now() };
      const row = await db
        .insertInto('secrets')
        .values({ tenant, name, ...changed })
        .onConflict((conflict) => conflict.columns(['tenant', 'name']).doUpdateSet(changed))
        .returning(['name', 'binding', 'updated_at'])
        .executeTakeFirstOrThrow();
      return toInfo(row);
    },

    async get(names: readonly string[]): Promise<{ name: string; sealed: Uint8Array; binding?: Binding }[]> {
      const { rows } = await getNamed(db, tenant, ...names);
      return rows.map((row) => ({ ...row, binding: bindingOf(row.binding) }));
    },

    count: () => countOf(db, 'secrets', tenant),

    async setBefore(time: number, names: readonly string[]): Promise<string[]> {
      const rows = await secrets().select('name').where('name', 'in', names).where('updated_at', '<', time).execute();
      return rows.map(({ name }) => name);
    },

    list: (page: PageQuery) => pageByName(secrets().select(['name', 'binding', 'updated_at']), page, toInfo),

    async delete(name: string): Promise<boolean> {
      const query = db.deleteFrom('secrets').where('tenant', '=', tenant).where('name', '=', name);
      return (await query.executeTakeFirst()).numDeletedRows > 0;
    },
  };
}
