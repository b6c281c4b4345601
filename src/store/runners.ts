import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { Database } from './dialects.ts';
import type { ConversationRow } from './schema.ts';

/** How long a conversation waits for the disk of its workspace to come back, as in a restart, before it runs without. */
export const DISK_WAIT_MS = 60_000;

/** Whether a row with this column names none but one of `disks`. A server that is alone has no list. */
export const onDisks = (disks: readonly string[], column = 'disk') =>
  disks.length === 0
    ? sql<boolean>`true`
    : sql<boolean>`(${sql.ref(column)} is null or ${sql.ref(column)} in (${sql.join(disks)}))`;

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
  const urgent = database.links?.urgent ?? db;
  const withWork = (from = db) => from.selectFrom('conversations').whereRef('admitted', '>', 'settled');
  const disksInUse = liveRunners(database).clearSelect().select('disk').where('disk', 'is not', null);
  const runsWith = (disks: readonly string[]) =>
    disks.length === 0
      ? onDisks(disks)
      : sql<boolean>`(${onDisks(disks)} or (updated_at < ${clock.now() - DISK_WAIT_MS} and disk not in ${disksInUse}))`;
  const inLine = (disks: readonly string[]) =>
    withWork()
      .where('runner', 'is', null)
      .where(runsWith(disks))
      .where((row) => row('waiting_until', 'is', null).or('waiting_until', '<=', clock.now()));

  return {
    /** Resolves with the database's time. */
    async renew(id: string, leaseMs: number, disk: string | null = null): Promise<number> {
      const expires_at = sql<number>`${now} + ${leaseMs}`;
      const renewed = { expires_at, steady_until: sql<number>`${now} + ${Math.ceil(leaseMs / 2)}` };
      const steady_from = sql<number>`case when runners.steady_until > ${now} then runners.steady_from else ${expires_at} end`;
      const row = await urgent
        .insertInto('runners')
        .values({ id, disk, steady_from: 0, ...renewed })
        .onConflict((conflict) => conflict.column('id').doUpdateSet({ ...renewed, steady_from }))
        .returning('expires_at')
        .executeTakeFirstOrThrow();
      return row.expires_at - leaseMs;
    },

    async anyHasDisk(disk: string): Promise<boolean> {
      return (await disksInUse.where('disk', '=', disk).executeTakeFirst()) !== undefined;
    },

    /** Gives up every lease of this runner at once, and clears away those that have expired. */
    async retire(id: string): Promise<void> {
      await db
        .deleteFrom('runners')
        .where((row) => row('id', '=', id).or('expires_at', '<', now))
        .execute();
    },

    /** Those that count as dead now then do so until they renew, even if nobody can vouch for it any more. */
    async buryDead(): Promise<void> {
      await db
        .deleteFrom('runners')
        .where('expires_at', '<=', now)
        .where('id', 'not in', liveRunners(database))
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
      return withWork(urgent)
        .select(['tenant', 'agent', 'id', 'uid', 'epoch', 'aborted'])
        .where('runner', '=', id)
        .execute();
    },

    /** Conversations whose runner has died, or that nobody has taken up although they are to be aborted. */
    unattended(self: string, limit: number, disks: readonly string[] = []): Promise<ConversationRow[]> {
      const alive = liveRunners(database);
      return withWork()
        .selectAll()
        .where((row) =>
          row.or([
            row('runner', '!=', self).and('runner', 'not in', alive),
            row('runner', 'is', null).and('aborted', '>', row.ref('settled')).and(runsWith(disks)),
          ]),
        )
        .orderBy('queued_at')
        .limit(limit)
        .execute();
    },

    /** Those that have waited longest first. */
    async tenantsInLine(disks: readonly string[] = []): Promise<string[]> {
      const query = inLine(disks)
        .select('tenant')
        .groupBy('tenant')
        .orderBy((row) => row.fn.min('queued_at'));
      return (await query.execute()).map(({ tenant }) => tenant);
    },

    nextInLine(tenant: string, limit: number, disks: readonly string[] = []): Promise<ConversationRow[]> {
      return inLine(disks)
        .selectAll()
        .where('tenant', '=', tenant)
        .orderBy('queued_at')
        .orderBy('uid')
        .limit(limit)
        .execute();
    },
  };
}
