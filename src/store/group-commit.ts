import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { BulkheadError } from '../protocol/errors.ts';
import { Change } from './change.ts';
import { conversationFinder } from './conversations.ts';
import type { Database } from './dialects.ts';
import { answerHolds } from './holds.ts';
import { LimitChecks } from './limit-checks.ts';
import { saveChanges } from './save-changes.ts';
import type { ConversationKey, ConversationRow, Db } from './schema.ts';
import { toPublicError } from './storage-error.ts';
import { loadOf } from './tally.ts';
import { addToTotals, type Quotas } from './totals.ts';
import { keyText, WriteQueue } from './write-queue.ts';

const MAX_WRITES = 128;

export interface WriteOptions {
  /** Gives the change an `account`. For a tenant with limits, servers make such writes one after another. */
  checked?: boolean;
  /** If another server has the row locked, the change finds no conversation instead of waiting. */
  skipLocked?: boolean;
}

export const CHECKED: WriteOptions = { checked: true };

interface Write extends PromiseWithResolvers<unknown>, WriteOptions {
  key: ConversationKey;
  apply: (change: Change) => unknown;
  since: number;
}

export { keyText };

/**
 * All writes to conversations. Those that wait at the same moment share one transaction, one flush to disk and one
 * statement for each table, so that a busier server does less work for each. `commit` is emitted once a change is on
 * disk.
 */
export class GroupCommit extends EventEmitter<{ commit: [Change] }> {
  /** Can make a tenant's write wait before it joins the queue. */
  pace: (tenant: string) => Promise<void> | undefined = () => undefined;
  readonly #database: Database;
  /** Listeners hear every tenant's commits, so they must not run in the async context of whoever wrote first. */
  readonly #detached = AsyncLocalStorage.snapshot();
  readonly #quotas: Quotas;
  readonly #findLocked: ReturnType<typeof conversationFinder>;
  readonly #findUnlocked: ReturnType<typeof conversationFinder>;
  readonly #queue = new WriteQueue<Write>();
  readonly #paced = new Set<Write>();
  #committing: Write[] = [];
  #committingSince = 0;
  #draining = false;

  constructor(database: Database, quotas: Quotas) {
    super();
    this.#quotas = quotas;
    this.#database = database;
    this.#findLocked = conversationFinder(database.forUpdate('c'));
    this.#findUnlocked = conversationFinder(database.forUpdate('c', 'skip locked'));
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
    const write: Write = { key, apply, since: performance.now(), ...options, ...Promise.withResolvers() };
    const turn = this.pace(key.tenant);
    if (turn) {
      this.#paced.add(write);
      void turn.then(() => this.#enqueue(write));
    } else {
      this.#enqueue(write);
    }
    return write.promise as Promise<Result>;
  }

  /** Resolves once the writes that are waiting now have been answered. */
  async idle(): Promise<void> {
    await Promise.allSettled([...this.#committing, ...this.#queue.all(), ...this.#paced].map((write) => write.promise));
  }

  /** For how long the commit under way, or else the tenant's next write, has waited. */
  waitMs(tenant: string): number {
    const now = performance.now();
    return (
      now -
      Math.min(this.#committing.length > 0 ? this.#committingSince : now, this.#queue.nextOf(tenant)?.since ?? now)
    );
  }

  #enqueue(write: Write): void {
    this.#paced.delete(write);
    this.#queue.push(write);
    if (!this.#draining) void this.#detached(() => this.#drain());
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    while (!this.#queue.isEmpty) {
      await nextTurn();
      this.#committingSince = performance.now();
      await this.#commit((this.#committing = this.#queue.take(MAX_WRITES)), true);
    }
    this.#committing = [];
    this.#draining = false;
  }

  async #lock(trx: Db, group: Write[]): Promise<ConversationRow[]> {
    const skips = (write: Write) => this.#database.shared && write.skipLocked;
    const waited = group.flatMap((write) => (skips(write) ? [] : write.key));
    const tried = group.flatMap((write) => (skips(write) ? write.key : []));
    const found = waited.length > 0 ? await this.#findLocked(trx, waited) : [];
    return tried.length > 0 ? found.concat(await this.#findUnlocked(trx, tried)) : found;
  }

  async #commit(group: Write[], mayRetry: boolean): Promise<void> {
    const answers: (() => void)[] = [];
    let committing = false;
    try {
      const checked = group.flatMap((write) => (write.checked ? write.key.tenant : []));
      const checks = await LimitChecks.prepare(this.#quotas, checked);
      await (this.#database.links?.commits ?? this.#database.db).transaction().execute(async (trx) => {
        const found = await this.#lock(trx, group);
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
        await saveChanges(trx, changes, (tenant) => checks.growthOf(tenant));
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
