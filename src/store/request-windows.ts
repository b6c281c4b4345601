import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import type { Db } from './schema.ts';
import { toTenant } from './tenants.ts';

const WINDOW_MS = 60_000;
/** A server takes this part of what is left, so the last requests of a minute are handed out one by one. */
const BLOCK = 1 / 16;

/** A tenant's current minute, and how many of its requests servers have taken to hand out. */
export interface RequestWindowRow {
  tenant: string;
  allowed: number;
  taken: number;
  ends_at: number;
}

export function requestWindowQueries({ db, lock, now }: Database) {
  async function current(trx: Db, tenant: string) {
    const query = trx
      .selectFrom('request_windows')
      .select(['allowed', 'taken', sql<number>`ends_at - ${now}`.as('leftMs')]);
    return query.where('tenant', '=', tenant).where('ends_at', '>', now).executeTakeFirst();
  }

  return {
    /** Requests that may be let in for the next `leftMs`. None, if the minute is used up. */
    take(tenant: string): Promise<{ count: number; leftMs: number }> {
      return db.transaction().execute(async (trx) => {
        await lock(`requests ${tenant}`)?.execute(trx);
        // Not the cached record: two servers that disagreed about the limit would keep starting new minutes.
        const record = await trx.selectFrom('tenants').selectAll().where('id', '=', tenant).executeTakeFirst();
        const allowed = record && toTenant(record).limits.requestsPerMinute;
        if (typeof allowed !== 'number') return { count: Infinity, leftMs: WINDOW_MS };

        const found = await current(trx, tenant);
        const window = found?.allowed === allowed ? found : undefined;
        const { taken = 0, leftMs = WINDOW_MS } = window ?? {};
        const count = Math.ceil((allowed - taken) * BLOCK);
        const begun = { allowed, taken: count, ends_at: sql<number>`${now} + ${WINDOW_MS}` };
        await trx
          .insertInto('request_windows')
          .values({ tenant, ...begun })
          .onConflict((conflict) => conflict.column('tenant').doUpdateSet(window ? { taken: taken + count } : begun))
          .execute();
        return { count, leftMs };
      });
    },

    taken: async (tenant: string): Promise<number> => (await current(db, tenant))?.taken ?? 0,
  };
}
