import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import type { ConversationRow } from './schema.ts';

/**
 * After an outage of the database every lease has run out, though nobody died. So a runner counts as dead only while
 * another one can vouch, by an unbroken heartbeat, that it could have renewed.
 */
export function liveRunners({ db, now }: Database) {
  const vouched = sql<boolean>`exists (select 1 from runners where steady_from <= ${now} and steady_until > ${now})`;
  return db
    .selectFrom('runners')
    .select('id')
    .where((row) => row.or([row('expires_at', '>', now), row.not(vouched)]));
}

/** A runner renews one row, however many conversations it holds. Expiry goes by the database's clock alone. */
export function runnerQueries(database: Database) {
  const { db, now } = database;
  const withWork = () => db.selectFrom('conversations').whereRef('admitted', '>', 'settled');
  const inLine = () =>
    withWork()
      .where('runner', 'is', null)
      .where((row) => row('waiting_until', 'is', null).or('waiting_until', '<=', Date.now()));

  return {
    async renew(id: string, leaseMs: number): Promise<void> {
      const expires_at = sql<number>`${now} + ${leaseMs}`;
      const renewed = { expires_at, steady_until: sql<number>`${now} + ${Math.ceil(leaseMs / 2)}` };
      const steady_from = sql<number>`case when runners.steady_until > ${now} then runners.steady_from else ${expires_at} end`;
      await db
        .insertInto('runners')
        .values({ id, steady_from: 0, ...renewed })
        .onConflict((conflict) => conflict.column('id').doUpdateSet({ ...renewed, steady_from }))
        .execute();
    },

    /** Gives up every lease of this runner at once, and clears away those that have expired. */
    async retire(id: string): Promise<void> {
      await db
        .deleteFrom('runners')
        .where((row) => row('id', '=', id).or('expires_at', '<', now))
        .execute();
    },

    /** For a database that one server has to itself: every other runner is known to be dead. */
    async retireOthers(id: string): Promise<void> {
      await db.deleteFrom('runners').where('id', '!=', id).execute();
    },

    async noteMasterKeys(id: string, fingerprints: string[]): Promise<void> {
      await db.updateTable('runners').set({ master_keys: fingerprints.join() }).where('id', '=', id).execute();
    },

    /** The fingerprints that each live runner has last noted. */
    async masterKeys(): Promise<string[][]> {
      const rows = await liveRunners(database).select('master_keys').execute();
      return rows.map(({ master_keys }) => master_keys?.split(',') ?? []);
    },

    held(id: string) {
      return withWork().select(['tenant', 'agent', 'id', 'uid', 'epoch', 'aborted']).where('runner', '=', id).execute();
    },

    /** Conversations whose runner has died, or that nobody has taken up although they are to be aborted. */
    unattended(self: string, limit: number): Promise<ConversationRow[]> {
      const alive = liveRunners(database);
      return withWork()
        .selectAll()
        .where((row) =>
          row.or([
            row('runner', '!=', self).and('runner', 'not in', alive),
            row('runner', 'is', null).and('aborted', '>', row.ref('settled')),
          ]),
        )
        .orderBy('queued_at')
        .limit(limit)
        .execute();
    },

    /** Those that have waited longest first. */
    async tenantsInLine(): Promise<string[]> {
      const query = inLine()
        .select('tenant')
        .groupBy('tenant')
        .orderBy((row) => row.fn.min('queued_at'));
      return (await query.execute()).map(({ tenant }) => tenant);
    },

    nextInLine(tenant: string, limit: number): Promise<ConversationRow[]> {
      return inLine()
        .selectAll()
        .where('tenant', '=', tenant)
        .orderBy('queued_at')
        .orderBy('uid')
        .limit(limit)
        .execute();
    },
  };
}
