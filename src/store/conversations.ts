import { sql } from 'kysely';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { OwnerFilter } from '../protocol/owners.ts';
import type { Within } from '../protocol/reach.ts';
import { WORKFLOW_PREFIX } from '../protocol/runs.ts';
import type { Database } from './dialects.ts';
import { announceWorkspace } from './events.ts';
import { newestFirst } from './newest-first.ts';
import { prepared, preparedRow, tuplesOf } from './prepared.ts';
import { conversationsWithin, equal } from './reach.ts';
import {
  CONVERSATION_TABLES,
  type ConversationKey,
  type ConversationRow,
  type ConversationTables,
  type Db,
  type LogRow,
  type WorkspaceRow,
} from './schema.ts';
import type { TenantTotals } from './totals.ts';
import { condemned } from './workspaces.ts';

const PAGE = { batches: 100, messages: 500, bytes: 1024 * 1024 };

// Word for word as in their indexes.
const AGENT_PREFIX = sql`substr(agent, 1, ${sql.lit(WORKFLOW_PREFIX.length)})`;
const IS_RUN = sql<boolean>`${AGENT_PREFIX} = ${sql.lit(WORKFLOW_PREFIX)}`;
const IS_NO_RUN = sql<boolean>`${AGENT_PREFIX} != ${sql.lit(WORKFLOW_PREFIX)}`;

export type Batch = Pick<LogRow, 'seq' | 'chunks' | 'extras'>;

export interface ConversationFilter extends PageQuery, OwnerFilter, Within {
  agent?: string;
  /** Runs of workflows, instead of conversations with agents. */
  runs?: boolean;
}

/** Finds the rows that exist for some keys. With `lock`, they are locked in one order, so that replicas cannot deadlock. */
export function conversationFinder(lock: ReturnType<Database['forUpdate']> = sql``) {
  // SQLite takes a cross join as the order of the loops, and so looks each key up instead of scanning.
  const find = prepared(
    (_db, ...keys: string[]) => sql<ConversationRow>`
      with wanted (tenant, agent, id) as (values ${tuplesOf(keys, 3)})
      select c.* from wanted w cross join conversations c
      where c.tenant = w.tenant and c.agent = w.agent and c.id = w.id
      order by w.tenant, w.agent, w.id ${lock}`,
  );
  return async (db: Db, keys: readonly ConversationKey[]): Promise<ConversationRow[]> =>
    (await find(db, ...keys.flatMap(({ tenant, agent, id }) => [tenant, agent, id]))).rows;
}

export const findConversations = conversationFinder();

const allOf = (db: Db, tenant: string) => db.selectFrom('conversations').selectAll().where('tenant', '=', tenant);
const getOne = preparedRow((db, tenant: string, agent: string, id: string) =>
  allOf(db, tenant).where('agent', '=', agent).where('id', '=', id),
);

const readLog = prepared((_db, tenant: string, uid: string, after: number, through: number) => {
  const range = sql`tenant = ${tenant} and conversation = ${uid} and seq > ${after}`;
  const size = sql`(octet_length(chunks) + octet_length(extras))`;
  return sql<Batch>`
    select seq, chunks, extras from log where ${range} and seq <= (
      select max(seq) from (
        select seq, sum(${size}) over (order by seq) - ${size} as earlier from log where ${range} and seq <= ${through}
      ) sizes where earlier < ${PAGE.bytes}
    ) order by seq`;
});

const readMessages = prepared((_db, tenant: string, uid: string, head: number, first: number, last: number) => {
  const range = sql`tenant = ${tenant} and conversation = ${uid} and ordinal >= ${first} and batch <= ${head}`;
  return sql<{ ordinal: number; body: string }>`
    select ordinal, body from messages where ${range} and ordinal <= (
      select max(ordinal) from (
        select ordinal, sum(octet_length(body)) over (order by ordinal, batch) - octet_length(body) as earlier
        from messages where ${range} and ordinal <= ${last}
      ) sizes where earlier < ${PAGE.bytes}
    ) order by ordinal, batch`;
});

/** Rows under a conversation are only ever added, so reads that its row bounds agree without a transaction. */
export function conversationQueries(db: Db, tenant: string, totals: TenantTotals) {
  const under = (uid: string) => sql<boolean>`tenant = ${tenant} and conversation = ${uid}`;

  return {
    get(agent: string, id: string): Promise<ConversationRow | undefined> {
      return getOne(db, tenant, agent, id);
    },

    list(filter: ConversationFilter): Promise<Page<ConversationRow>> {
      const { within, agent, runs } = filter;
      return newestFirst(
        db,
        'conversation',
        tenant,
        filter,
        runs ? IS_RUN : IS_NO_RUN,
        equal('agent', agent),
        within !== undefined && conversationsWithin(within),
        // Of the two names that a token's agent stands for, only one can be in this list.
        equal('agent', within?.agent && (runs ? WORKFLOW_PREFIX : '') + within.agent),
      );
    },

    /** The next batches of the log: at least one if there is any, and then up to a bounded count and size. */
    async log(uid: string, after: number, through: number): Promise<Batch[]> {
      return (await readLog(db, tenant, uid, after, Math.min(through, after + PAGE.batches))).rows;
    },

    /** The rows of the messages from `first` on: all of at least one message, and then up to a bounded count and size. */
    async messages({ uid, head }: ConversationRow, first: number, last: number) {
      return (await readMessages(db, tenant, uid, head, first, Math.min(last, first + PAGE.messages))).rows;
    },

    /** What its messages, the model's history and its attachments take up. */
    async storedBytes(uid: string): Promise<number> {
      const sizeOf = (table: string, column: string) =>
        sql`(select coalesce(sum(octet_length(${sql.ref(column)})), 0) from ${sql.table(table)} where ${under(uid)})`;
      const total = sql`${sizeOf('messages', 'body')} + ${sizeOf('entries', 'body')} + ${sizeOf('attachments', 'data')}`;
      return (await sql<{ bytes: number }>`select ${total} as bytes`.execute(db)).rows[0]!.bytes;
    },

    /** The oldest comes first. */
    settlements({ uid, settled }: ConversationRow, newest = settled) {
      const query = db.selectFrom('settlements').select(['body', 'usage', 'tree']).where(under(uid));
      return query
        .where('submission', '>', settled - newest)
        .where('submission', '<=', settled)
        .orderBy('submission')
        .execute();
    },

    /** The journal's records of some submissions, from the last checkpoint among them on. */
    async records(uid: string, firstSubmission: number, lastSubmission: number) {
      const range = sql`${under(uid)} and submission between ${firstSubmission} and ${lastSubmission}`;
      const last = sql<{ submission: number; seq: number }>`
        select submission, seq from entries where ${range} and checkpoint = 1 order by submission desc, seq desc limit 1`;
      const { submission, seq } = (await last.execute(db)).rows[0] ?? { submission: firstSubmission, seq: 0 };
      const { rows } = await sql<{ seq: number; body: string }>`
        select seq, body from entries
        where ${under(uid)} and (submission, seq) >= (${submission}, ${seq}) and submission <= ${lastSubmission}
        order by submission, seq`.execute(db);
      return rows;
    },

    async submissionId(uid: string, seq: number): Promise<string> {
      const query = db.selectFrom('submissions').select('id').where(under(uid)).where('seq', '=', seq);
      return (await query.executeTakeFirstOrThrow()).id;
    },

    /** The batch that holds a submission's message. Ids have no index, and the one that is wanted is usually the newest. */
    async batchOf(uid: string, submissionId: string): Promise<number | undefined> {
      const query = db.selectFrom('submissions').select('batch').where(under(uid)).where('id', '=', submissionId);
      return (await query.orderBy('seq', 'desc').limit(1).executeTakeFirst())?.batch;
    },

    attachment(uid: string, id: string): Promise<ConversationTables['attachments'] | undefined> {
      return db.selectFrom('attachments').selectAll().where(under(uid)).where('id', '=', id).executeTakeFirst();
    },

    /** Deletes a conversation that has no work and no newer message, and returns the workspaces that it leaves to be destroyed. */
    deleteIfIdle({ uid, admitted }: ConversationRow): Promise<WorkspaceRow[] | 'busy'> {
      return totals.regardless(async (trx, growth) => {
        const deleted = await trx
          .deleteFrom('conversations')
          .where('tenant', '=', tenant)
          .where('uid', '=', uid)
          .where('admitted', '=', admitted)
          .whereRef('admitted', '=', 'settled')
          .returning(['workspace', 'bytes'])
          .executeTakeFirst();
        if (!deleted) return 'busy';
        growth.bytes -= deleted.bytes;
        for (const table of CONVERSATION_TABLES) await trx.deleteFrom(table).where(under(uid)).execute();
        const owned = trx.updateTable('workspaces').where(under(uid)).where('id', '=', deleted.workspace);
        const left = await owned.where('state', '!=', 'deleting').set(condemned()).returningAll().execute();
        for (const row of left) await announceWorkspace(trx, row, 'conversation_deleted');
        return left;
      });
    },
  };
}

export type ConversationQueries = ReturnType<typeof conversationQueries>;
