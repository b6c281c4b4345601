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
import { LimitChecks } from './limit-checks.ts';
import { CONVERSATION_TABLES, type ConversationKey, type ConversationRow, type Db, type Schema } from './schema.ts';
import { toPublicError } from './storage-error.ts';
import { loadOf } from './tally.ts';
import { addToTotals, type Quotas } from './totals.ts';
import { addUses } from './usage-rows.ts';
import { keyText, WriteQueue } from './write-queue.ts';

const MAX_WRITES = 128;
const MAX_ROWS_PER_STATEMENT = 500;

const CHANGING_COLUMNS: (keyof ConversationRow)[] = [
  'head',
  'messages',
  'admitted',
  'settled',
  'aborted',
  'runner',
  'aside',
  'queued_at',
  'epoch',
  'attempts',
  'started_at',
  'waiting_since',
  'waiting_until',
  'reply',
  'reply_after',
  'workspace',
  'loss_seen_at',
  'bytes',
  'uncounted_bytes',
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

export interface WriteOptions {
  /** Gives the change an `account`. For a tenant with limits, servers make such writes one after another. */
  checked?: boolean;
}

export const CHECKED: WriteOptions = { checked: true };

interface Write extends PromiseWithResolvers<unknown>, WriteOptions {
  key: ConversationKey;
  apply: (change: Change) => unknown;
}

export { keyText };

/**
 * All writes to conversations. Those that wait at the same moment share one transaction, one flush to disk and one
 * statement for each table, so that a busier server does less work for each. `commit` is emitted once a change is on
 * disk.
 */
export class GroupCommit extends EventEmitter<{ commit: [Change] }> {
  readonly #database: Database;
  /** Listeners hear every tenant's commits, so they must not run in the async context of whoever wrote first. */
  readonly #detached = AsyncLocalStorage.snapshot();
  readonly #quotas: Quotas;
  readonly #queue = new WriteQueue<Write>();
  #committing: Write[] = [];
  #draining = false;

  constructor(database: Database, quotas: Quotas) {
    super();
    this.#quotas = quotas;
    this.#database = database;
  }

  /**
   * Resolves once the change is on disk. `apply` may run again after a rollback, so it must change nothing but its
   * argument. If it throws a `BulkheadError`, that write alone is dropped.
   */
  write<Result>(
    key: ConversationKey,
    apply: (change: Change) => Result | Promise<Result>,
    options?: WriteOptions,
  ): Promise<Result> {
    const write: Write = { key, apply, ...options, ...Promise.withResolvers() };
    this.#queue.push(write);
    if (!this.#draining) void this.#detached(() => this.#drain());
    return write.promise as Promise<Result>;
  }

  /** Resolves once the writes that are waiting now have been answered. */
  async idle(): Promise<void> {
    await Promise.allSettled([...this.#committing, ...this.#queue.all()].map((write) => write.promise));
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    while (!this.#queue.isEmpty) {
      await nextTurn();
      await this.#commit((this.#committing = this.#queue.take(MAX_WRITES)), true);
    }
    this.#committing = [];
    this.#draining = false;
  }

  async #commit(group: Write[], mayRetry: boolean): Promise<void> {
    const answers: (() => void)[] = [];
    let committing = false;
    try {
      const checked = group.flatMap((write) => (write.checked ? write.key.tenant : []));
      const checks = await LimitChecks.prepare(this.#quotas, checked);
      await this.#database.db.transaction().execute(async (trx) => {
        const keys = group.map((write) => write.key);
        const found = await findConversations(trx, keys, this.#database.forUpdate('c'));
        const rows = new Map(found.map((row) => [keyText(row), row]));
        await checks.open(trx);
        const changes: Change[] = [];
        for (const { key, apply, checked, resolve, reject } of group) {
          const row = rows.get(keyText(key));
          const before = loadOf(row);
          const change = new Change(key, row, trx, checked ? checks.accountFor(key.tenant, row) : undefined);
          try {
            const result = await apply(change);
            checks.record(change, before);
            changes.push(change);
            answers.push(() => (this.emit('commit', change), resolve(result)));
          } catch (error) {
            if (!(error instanceof BulkheadError)) throw error;
            answers.push(() => reject(error));
          }
        }
        await save(trx, changes, checks);
        await answerHolds(this.#database, trx, changes);
        await addToTotals(trx, checks.growth);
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

async function save(trx: Db, changes: Change[], checks: LimitChecks): Promise<void> {
  const conversations = (isNew: boolean) =>
    changes.flatMap((change) => (change.isNew === isNew && change.conversation) || []);
  const created = conversations(true);
  const updated = conversations(false);
  // A plain insert, so that of two replicas that create one conversation, the second fails and tries again.
  if (created.length > 0) await trx.insertInto('conversations').values(created).execute();
  if (updated.length > 0)
    await trx.insertInto('conversations').values(updated).modifyEnd(UPDATE_CONVERSATION).execute();
  for (const table of [...CONVERSATION_TABLES, 'workspaces', 'workspace_labels'] as const) {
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
    (tenant) => checks.growthOf(tenant),
  );
}
