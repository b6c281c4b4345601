import { sql } from 'kysely';
import { LRUCache } from 'lru-cache';
import { clock } from '../platform/clock.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { Limits } from '../protocol/limits.ts';
import type { NewTenant, Tenant } from '../protocol/tenants.ts';
import type { Database } from './dialects.ts';
import { allItems, toPage } from './paging.ts';
import type { Schema } from './schema.ts';

export type Grants = Omit<NewTenant, 'id'>;

/** How long a change that another server made can go unnoticed. */
const CACHE_MS = 1000;

const NEW = { state: 'active', state_serial: 0, problem: null, abandon_sandboxes: 0 } as const;

export function toTenant(row: Schema['tenants']): Tenant {
  const grants = JSON.parse(row.grants) as Omit<Grants, 'network' | 'retention'>;
  // An older row has neither `network` nor `retention`.
  return {
    id: row.id,
    network: 'none',
    retention: {},
    ...grants,
    state: row.state,
    problem: row.problem ?? undefined,
    createdAt: row.created_at,
    updatedAt: row.updated_at,
  };
}

export function tenantQueries({ db, links, forUpdate }: Database) {
  const records = new LRUCache<string, Promise<Tenant | undefined>>({ max: 10_000, ttl: CACHE_MS });
  const forget = (id: string): void => void records.delete(id);

  async function get(id: string, from = db): Promise<Tenant | undefined> {
    const row = await from.selectFrom('tenants').selectAll().where('id', '=', id).executeTakeFirst();
    return row && toTenant(row);
  }

  function cached(id: string): Promise<Tenant | undefined> {
    const known = records.get(id);
    if (known) return known;
    const reading = get(id, links?.commits);
    records.set(id, reading);
    reading.catch(() => forget(id));
    return reading;
  }

  async function list({ after = '', limit }: PageQuery): Promise<Page<Tenant>> {
    const query = db.selectFrom('tenants').selectAll().where('id', '>', after).orderBy('id');
    return toPage((await query.limit(limit + 1).execute()).map(toTenant), limit, (tenant) => tenant.id);
  }

  return {
    /** Returns undefined if the id is taken. */
    async create({ id, ...grants }: NewTenant): Promise<Tenant | undefined> {
      const now = clock.now();
      const creating = db.transaction().execute(async (trx) => {
        const row = await trx
          .insertInto('tenants')
          .values({ id, grants: JSON.stringify(grants), created_at: now, updated_at: now, ...NEW })
          .onConflict((conflict) => conflict.doNothing())
          .returningAll()
          .executeTakeFirst();
        if (row) await trx.updateTable('deleted_tenants').set({ sealed: 0 }).where('id', '=', id).execute();
        return row && toTenant(row);
      });
      return creating.finally(() => forget(id));
    },

    get: (id: string) => get(id),
    /** Up to a second old. Not for use inside a transaction, which on SQLite it would wait for. */
    cached,
    /** Call after a change to the tenant's row. */
    forget,
    /** None without a record, as in a standalone runtime. */
    limitsOf: async (id: string): Promise<Limits> => (await cached(id))?.limits ?? {},
    list,

    all: () => allItems(100, list),

    update(id: string, change: (grants: Grants) => Grants): Promise<Tenant | undefined> {
      const updating = db.transaction().execute(async (trx) => {
        const locked = sql<Schema['tenants']>`select * from tenants where id = ${id} ${forUpdate('tenants')}`;
        const [row] = (await locked.execute(trx)).rows;
        if (!row) return undefined;
        const changed = { grants: JSON.stringify(change(JSON.parse(row.grants) as Grants)), updated_at: clock.now() };
        await trx.updateTable('tenants').set(changed).where('id', '=', id).execute();
        return toTenant({ ...row, ...changed });
      });
      return updating.finally(() => forget(id));
    },
  };
}
