import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql, type RawBuilder } from 'kysely';
import { clock } from '../platform/clock.ts';
import { startOfMonth } from '../platform/periods.ts';
import { HOUR_MS } from '../protocol/durations.ts';
import { anyIn, deleteInBatches } from './batches.ts';
import type { Database } from './dialects.ts';
import { tenantTables } from './migrate.ts';
import type { ConversationRow } from './schema.ts';
import { bytesIn, deleteOutput, type TenantTotals } from './totals.ts';

/** A workspace's `used_at` is written at most this often. */
export const USED_AT_STEP_MS = HOUR_MS;
/** The database judges the age of audit entries by its own clock, and would refuse the whole batch. */
const CLOCK_SLACK_MS = HOUR_MS;
const AT_ONCE = 100;

/** The things whose rows are all there is to delete. */
export type PlainKind = 'snapshots' | 'commands' | 'reviews' | 'usage' | 'audit';

/** What a tenant has that is from `before` or earlier, and that nothing is using. */
export function retentionQueries(database: Database, tenant: string, totals: TenantTotals) {
  const { db } = database;
  const own = sql`tenant = ${tenant}`;
  const isNamedIn = (table: string, column: string, id: string, which = sql`true`) =>
    sql`exists (select 1 from ${sql.table(table)} where ${own} and ${which}
      and ${sql.ref(column)} like '%"' || ${sql.ref(id)} || '"%')`;

  const isUnused = (before: number) => sql<boolean>`(
    coalesce(workspaces.used_at, workspaces.created_at) < ${before - USED_AT_STEP_MS} and sleep_at is null
    and not exists (select 1 from execs where ${own} and workspace = workspaces.id)
    and not exists (select 1 from commands where ${own} and workspace = workspaces.id and ended_at is null))`;

  const oldConversation = (before: number) => sql<boolean>`
    ${own} and admitted = settled and updated_at < ${before} and not exists (
      select 1 from workspaces where ${own} and id = conversations.workspace and conversation = conversations.uid
        and not (${isUnused(before)} and not ${isNamedIn('agents', 'definition', 'workspaces.id')}
          and not ${isAttached(before)}))`;

  // In two steps, since SQLite would pass over an index that lacks a column, and read all of the tenant's rows.
  const isAttached = (before: number) => sql`exists (
    select 1 from conversations named cross join conversations other
    where named.tenant = ${tenant} and named.workspace = workspaces.id
      and (other.tenant, other.agent, other.id) = (named.tenant, named.agent, named.id)
      and (other.admitted > other.settled or other.updated_at >= ${before}))`;

  /** One that a conversation made goes with that conversation. */
  const oldWorkspace = (before: number) => sql<boolean>`
    ${own} and state != 'deleting' and conversation is null and (expires_at is null or expires_at > ${clock.now()})
    and ${isUnused(before)} and not ${isNamedIn('agents', 'definition', 'workspaces.id')} and not ${isAttached(before)}`;

  /** The table that is counted comes last, so that a pass which is cut off leaves no orphans. */
  function rowsOf(kind: PlainKind, before: number): [table: string, which: RawBuilder<unknown>][] {
    const oldEntry = sql`at < ${before - CLOCK_SLACK_MS}`;
    const yetToStart = isNamedIn('conversations', 'source', 'snapshots.id', sql`workspace is null`);
    switch (kind) {
      case 'snapshots':
        return [
          [
            kind,
            sql`created_at < ${before} and not ${isNamedIn('agents', 'definition', 'snapshots.id')} and not ${yetToStart}`,
          ],
        ];
      case 'commands':
        return [
          ['terminals', sql`ended_at < ${before}`],
          [kind, sql`ended_at < ${before}`],
        ];
      case 'reviews':
        return [[kind, sql`released = 1 and updated_at < ${before}`]];
      case 'usage':
        // The monthly cap counts on this month's.
        return [[kind, sql`start <= ${Math.min(before, startOfMonth(clock.now())) - HOUR_MS}`]];
      case 'audit':
        return [
          ['audit_outcomes', oldEntry],
          [kind, oldEntry],
        ];
    }
  }

  /** A command at a time, since its output counts towards the tenant's storage. */
  async function deleteOldOutput(before: number, signal: AbortSignal): Promise<void> {
    const old = db.selectFrom('commands').select(['workspace', 'id']).where('tenant', '=', tenant);
    for (const { workspace, id } of await old.where('ended_at', '<', before).execute()) {
      const which = sql`${own} and workspace = ${workspace} and command = ${id}`;
      await totals.regardless((trx, growth) => deleteOutput(trx, which, growth));
      await nextTurn(undefined, { signal });
    }
  }

  /** Their requests and diffs count towards the tenant's storage too. */
  async function deleteReviews(which: RawBuilder<unknown>, signal: AbortSignal): Promise<number> {
    const some = sql<{ bytes: number }>`
      delete from reviews where ${own} and id in (select id from reviews where ${own} and ${which} limit ${AT_ONCE})
      returning octet_length(request) + coalesce(octet_length(diff), 0) as bytes`;
    for (let count = 0; ; await nextTurn(undefined, { signal })) {
      const deleted = await totals.regardless(async (trx, growth) => {
        const { rows } = await some.execute(trx);
        growth.bytes -= bytesIn(rows);
        return rows.length;
      });
      if (deleted === 0) return count;
      count += deleted;
    }
  }

  return {
    async any(kind: PlainKind | 'conversations' | 'workspaces', before: number): Promise<boolean> {
      if (kind === 'conversations') return anyIn(db, kind, oldConversation(before));
      if (kind === 'workspaces') return anyIn(db, kind, oldWorkspace(before));
      if (kind === 'commands' && (await anyIn(db, 'terminals', sql`${own} and ended_at < ${before}`))) return true;
      return anyIn(db, kind, sql`${own} and ${rowsOf(kind, before).at(-1)![1]}`);
    },

    async delete(kind: PlainKind, before: number, signal: AbortSignal): Promise<number> {
      if (kind === 'reviews') return deleteReviews(rowsOf(kind, before)[0]![1], signal);
      if (kind === 'commands') await deleteOldOutput(before, signal);
      const tables = await tenantTables(database);
      let count = 0;
      for (const [name, which] of rowsOf(kind, before))
        count = await deleteInBatches(
          db,
          tables.find((table) => table.name === name)!,
          sql`${own} and ${which}`,
          signal,
        );
      return count;
    },

    conversations(before: number, afterUid: string): Promise<ConversationRow[]> {
      const query = db
        .selectFrom('conversations')
        .selectAll()
        .where(oldConversation(before))
        .where('uid', '>', afterUid);
      return query.orderBy('uid').limit(AT_ONCE).execute();
    },

    /** Some of them are then destroyed as any that expire are. Returns how many. */
    async expireWorkspaces(before: number): Promise<number> {
      const some = sql<string>`(select id from workspaces where ${oldWorkspace(before)} limit ${AT_ONCE})`;
      const query = db.updateTable('workspaces').set({ expires_at: clock.now() }).where('tenant', '=', tenant);
      return Number((await query.where('id', 'in', some).executeTakeFirst()).numUpdatedRows);
    },

    async noteUse(workspace: string): Promise<void> {
      await db
        .updateTable('workspaces')
        .set({ used_at: clock.now() })
        .where('tenant', '=', tenant)
        .where('id', '=', workspace)
        .execute();
    },
  };
}
