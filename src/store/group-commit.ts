import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql } from 'kysely';
import { BulkheadError } from '../protocol/errors.ts';
import { insertBlobs } from './blobs.ts';
import { Change } from './change.ts';
import { findConversations } from './conversations.ts';
import type { Database } from './dialects.ts';
import { answerHolds } from './holds.ts';
import { insertJobs } from './jobs.ts';
import { CONVERSATION_TABLES, type ConversationKey, type ConversationRow, type Db, type Schema } from './schema.ts';
import { toPublicError } from './storage-error.ts';
import { addUses } from './usage-rows.ts';

const MAX_WRITES = 128;
const MAX_ROWS_PER_STATEMENT = 500;

const CHANGING_COLUMNS: (keyof ConversationRow)[] = [
  'head',
  'messages',
  'admitted',
  'settled',
  'aborted',
  'runner',
  'epoch',
  'attempts',
  'started_at',
  'waiting_since',
  'waiting_until',
  'reply',
  'reply_after',
  'workspace',
  'loss_seen_at',
  'usage',
  'turns',
  'budget',
  'held',
  'open_calls',
  'updated_at',
];
const UPDATE_CONVERSATION = sql.raw(
  `on conflict (tenant, agent, id) do update set ${CHANGING_COLUMNS.map((name) => `${name} = excluded.${name}`).join()}`,
);

interface Write extends PromiseWithResolvers<unknown> {
  key: ConversationKey;
  apply: (change: Change) => unknown;
}

/** Tenants and agents have no slash in their names, so no two keys give the same text. */
export const keyText = ({ tenant, agent, id }: ConversationKey): string => `${tenant}/${agent}/${id}`;

/**
 * All writes to conversations. Those that wait at the same moment share one transaction, one flush to disk and one
 * statement for each table, so that a busier server does less work for each. `commit` is emitted once a change is on
 * disk.
 */
export class GroupCommit extends EventEmitter<{ commit: [Change] }> {
  readonly #database: Database;
  /** Listeners hear every tenant's commits, so they must not run in the async context of whoever wrote first. */
  readonly #detached = AsyncLocalStorage.snapshot();
  #queue: Write[] = [];
  #committing: Write[] = [];
  #draining = false;

  constructor(database: Database) {
    super();
    this.#database = database;
  }

  /**
   * Resolves once the change is on disk. `apply` may run again after a rollback, so it must change nothing but its
   * argument. If it throws a `BulkheadError`, that write alone is dropped.
   */
  write<Result>(key: ConversationKey, apply: (change: Change) => Result | Promise<Result>): Promise<Result> {
    const write: Write = { key, apply, ...Promise.withResolvers() };
    this.#queue.push(write);
    if (!this.#draining) void this.#detached(() => this.#drain());
    return write.promise as Promise<Result>;
  }

  /** Resolves once the writes that are waiting now have been answered. */
  async idle(): Promise<void> {
    await Promise.allSettled([...this.#committing, ...this.#queue].map((write) => write.promise));
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    while (this.#queue.length > 0) {
      await nextTurn();
      await this.#commit((this.#committing = this.#takeGroup()), true);
    }
    this.#committing = [];
    this.#draining = false;
  }

  /** At most one write for each conversation, so that none depends on rows that another has yet to insert. */
  #takeGroup(): Write[] {
    const group = new Map<string, Write>();
    this.#queue = this.#queue.filter((write) => {
      const key = keyText(write.key);
      if (group.size === MAX_WRITES || group.has(key)) return true;
      group.set(key, write);
      return false;
    });
    return [...group.values()];
  }

  async #commit(group: Write[], mayRetry: boolean): Promise<void> {
    const answers: (() => void)[] = [];
    let committing = false;
    try {
      await this.#database.db.transaction().execute(async (trx) => {
        const keys = group.map((write) => write.key);
        const found = await findConversations(trx, keys, this.#database.forUpdate('c'));
        const rows = new Map(found.map((row) => [keyText(row), row]));
        const changes: Change[] = [];
        for (const { key, apply, resolve, reject } of group) {
          const change = new Change(key, rows.get(keyText(key)), trx);
          try {
            const result = await apply(change);
            changes.push(change);
            answers.push(() => (this.emit('commit', change), resolve(result)));
          } catch (error) {
            if (!(error instanceof BulkheadError)) throw error;
            answers.push(() => reject(error));
          }
        }
        await save(trx, changes);
        await answerHolds(this.#database, trx, changes);
        committing = true;
      });
    } catch (error) {
      // One write may be to blame. But a commit that failed without saying why may still have happened.
      const { type } = toPublicError(error);
      if (mayRetry && (type === 'storage_full' || (type === 'internal_error' && !committing))) {
        for (const write of group) await this.#commit([write], false);
      } else {
        for (const write of group) write.reject(error);
      }
      return;
    }
    for (const answer of answers) answer();
  }
}

async function save(trx: Db, changes: Change[]): Promise<void> {
  const conversations = (isNew: boolean) =>
    changes.flatMap((change) => (change.isNew === isNew && change.conversation) || []);
  const created = conversations(true);
  const updated = conversations(false);
  // A plain insert, so that of two replicas that create one conversation, the second fails and tries again.
  if (created.length > 0) await trx.insertInto('conversations').values(created).execute();
  if (updated.length > 0)
    await trx.insertInto('conversations').values(updated).modifyEnd(UPDATE_CONVERSATION).execute();
  for (const table of [...CONVERSATION_TABLES, 'workspaces'] as const) {
    const rows = changes.flatMap((change): Schema[typeof table][] => change.added[table] ?? []);
    for (let at = 0; at < rows.length; at += MAX_ROWS_PER_STATEMENT) {
      await trx
        .insertInto(table)
        .values(rows.slice(at, at + MAX_ROWS_PER_STATEMENT))
        .execute();
    }
  }
  const jobs = changes.flatMap(({ key, jobs }) => jobs.map((job) => ({ ...job, tenant: key.tenant })));
  if (jobs.length > 0) await insertJobs(trx, jobs);
  await addUses(
    trx,
    changes.flatMap((change) => change.uses),
  );
  await insertBlobs(
    trx,
    changes.flatMap((change) => change.added.blobs ?? []),
  );
}
