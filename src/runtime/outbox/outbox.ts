import { AsyncLocalStorage } from 'node:async_hooks';
import { addAbortListener } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { clock } from '../../platform/clock.ts';
import type { Logger } from '../../platform/logger.ts';
import type { Chore } from '../../platform/repeat.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { JobChange, JobKey, JobRow, JobState, NewJob, Queue } from '../../store/jobs.ts';
import { toPublicError } from '../../store/storage-error.ts';
import type { Store } from '../../store/store.ts';
import { leaseLost } from '../conversations/leases.ts';
import { afterFailure, attemptsOf, interrupted, jobCancelled, KIND_DEFAULTS, withAttempt } from './job.ts';
import type { JobKind, Kind } from './job.ts';

/** How long a job that has ended is kept, and so for how long its key is refused. */
export const KEEP_MS = 7 * 24 * 3_600_000;
/** Of one queue's jobs that ended in the same state, the older ones go sooner. */
export const MAX_KEPT = 10_000;
/** But not within this time, in which a sender may repeat an event and its signature still holds. */
export const MIN_KEEP_MS = 3_600_000;
/** With so many of a tenant's jobs waiting, events that would add to them are refused. */
export const MAX_WAITING = 10_000;

/** How long after the time that it names a job's end may be committed. */
const LATE_MS = 60_000;

const EVERY_TENANT = '*';
/** For more tenants, Postgres can think the search costly enough to compile it, which takes longer than a look at all. */
const MAX_NAMED = 16;

interface Running {
  row: JobRow;
  controller: AbortController;
  done: Promise<void>;
}

const nameOf = ({ tenant, kind, key }: JobKey): string => `${tenant}/${kind}/${key}`;

/**
 * Durable jobs. Each tenant has places of its own for each kind, and a job that waits takes none, so neither a busy
 * tenant nor a dead endpoint delays another.
 *
 * @example
 * outbox.define<{ text: string }>('greet', { run: ({ payload, signal }) => post(payload.text, signal) });
 * await outbox.add(tenant, { kind: 'greet', key: eventId, lane: threadId, payload: { text: 'Hello' } });
 */
export class Outbox {
  readonly #store: Store;
  readonly #runner: string;
  readonly #logger: Logger;
  readonly #kinds = new Map<string, Kind>();
  readonly #running = new Map<string, Running>();
  /** A job must not run in the async context of whoever happened to wake the outbox. */
  readonly #detached = AsyncLocalStorage.snapshot();
  /** Whose jobs the next pass looks at. */
  #wanted = new Set<string>();
  #passes: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #draining = false;
  #prunedAt: number | undefined;

  readonly chores: Chore[] = [
    { name: 'look for jobs', everyMs: 1000, pass: () => this.#passSoon(EVERY_TENANT) },
    { name: 'prune old jobs', everyMs: 60_000, firstAfterMs: 60_000, pass: (signal) => this.prune(signal) },
  ];

  constructor({ store, runner, logger }: { store: Store; runner: string; logger: Logger }) {
    this.#store = store;
    this.#runner = runner;
    this.#logger = logger;
    store.commits.on('commit', ({ key, jobs }) => jobs.length > 0 && this.wake(key.tenant));
    store.wakeups.on('jobs', (tenant) => this.#wakeHere(tenant));
  }

  /**
   * A server leaves the kinds that it does not know to the others. Jobs of the kind `name/anything` are run like those
   * of `name`, but have places of their own.
   */
  define<Payload>(name: string, kind: JobKind<Payload>): void {
    this.#kinds.set(name, { ...KIND_DEFAULTS, ...(kind as JobKind<unknown>) });
  }

  /** Resolves once the job is on disk. False if its key was taken. */
  async add(tenant: string, job: NewJob): Promise<boolean> {
    const added = await this.#store.forTenant(tenant).jobs.add(job);
    if (added) this.wake(tenant);
    return added;
  }

  /** Call before taking on work from outside that leads to jobs of these kinds, since none is ever dropped. */
  async checkRoom(tenant: string, kinds: readonly string[]): Promise<void> {
    if (!(await this.#store.forTenant(tenant).jobs.hasPending(kinds, MAX_WAITING))) return;
    throw new BulkheadError('limit_exceeded', `${MAX_WAITING} earlier events or replies are still waiting.`, {
      details: 'Send it again once they have been dealt with.',
      meta: { retryAfterMs: 60_000 },
    });
  }

  /** False if it has ended. */
  async cancel({ tenant, kind, key }: JobKey): Promise<boolean> {
    const wasPending = await this.#store.forTenant(tenant).jobs.cancel(kind, key);
    if (wasPending) this.wake(tenant);
    return wasPending;
  }

  /** For a job that was added or cancelled in a transaction of its own. Without this, it is seen a second later. */
  wake(tenant: string): void {
    this.#wakeHere(tenant);
    this.#store.wakeups.send('jobs', tenant);
  }

  async prune(signal: AbortSignal): Promise<void> {
    const { jobPruning } = this.#store;
    const [last, now] = [this.#prunedAt, clock.now()];
    // A queue has more to lose only if its jobs have ended since the last pass, or have come of age since then.
    const periods =
      last === undefined ? undefined : [0, MIN_KEEP_MS].map((age) => ({ from: last - LATE_MS - age, to: now - age }));
    await jobPruning.deleteEnded(now - KEEP_MS, signal);
    for (const queue of await jobPruning.queuesLongerThan(MAX_KEPT, periods)) {
      await nextTurn();
      const kind = this.#kindOf(queue);
      if (!kind || signal.aborted) continue;
      if (kind.trim) await kind.trim(queue, signal);
      else
        for (const state of ['done', 'failed', 'cancelled'] as const)
          await jobPruning.trimEnded(queue, { state, kept: MAX_KEPT, through: now - MIN_KEEP_MS }, signal);
    }
    if (!signal.aborted) this.#prunedAt = now;
  }

  /** Takes no more jobs, waits for those that are running, and on `giveUp` hands the rest over. */
  async drain(giveUp: AbortSignal): Promise<void> {
    this.#draining = true;
    await this.#passes;
    await this.#handOver([...this.#running.values()], giveUp);
  }

  /** Resolves once this server runs none of the tenant's jobs. They stay pending. */
  async stopTenant(tenant: string): Promise<void> {
    await this.#passes;
    const own = this.#running.values().filter(({ row }) => row.tenant === tenant);
    await this.#handOver([...own], AbortSignal.abort());
  }

  /** For when other servers may have taken them over. */
  interruptAll(): void {
    for (const { controller } of this.#running.values()) controller.abort(leaseLost());
  }

  #kindOf({ kind }: Queue): Kind | undefined {
    return this.#kinds.get(kind.split('/')[0]!);
  }

  #wakeHere(tenant: string): void {
    // The chore meets the same failure, and logs it.
    this.#passSoon(tenant).catch(() => {});
  }

  async #handOver(running: Running[], when: AbortSignal): Promise<void> {
    using _listener = addAbortListener(when, () => running.forEach(({ controller }) => controller.abort(leaseLost())));
    await Promise.all(running.map(({ done }) => done));
  }

  /** One pass at a time, and one more for any number of calls that come during it. */
  #passSoon(tenant: string): Promise<void> {
    this.#wanted.add(tenant);
    if (this.#next) return this.#next;
    const next = this.#detached(async () => {
      await this.#passes;
      await nextTurn();
      const wanted = this.#wanted;
      [this.#next, this.#wanted] = [undefined, new Set()];
      if (!this.#draining)
        await this.#pass(wanted.has(EVERY_TENANT) || wanted.size > MAX_NAMED ? undefined : [...wanted]);
    });
    this.#passes = next.catch(() => {});
    return (this.#next = next);
  }

  async #pass(tenants: string[] | undefined): Promise<void> {
    const { outbox } = this.#store;
    if (this.#running.size > 0) await this.#stopUnwanted();
    for (const queue of await outbox.queuesWithWork(tenants)) {
      const kind = this.#kindOf(queue);
      if (!kind) continue;
      const isOwn = ({ row }: Running) => row.tenant === queue.tenant && row.kind === queue.kind;
      const room = kind.atOnce - this.#running.values().filter(isOwn).toArray().length;
      if (room <= 0) continue;
      const ready = await outbox.ready(queue, this.#runner, kind.atOnce);
      const wanted = ready.filter((row) => !this.#running.has(nameOf(row))).slice(0, room);
      const { free = [], left = [] } = Object.groupBy(wanted, ({ runner }) => (runner === null ? 'free' : 'left'));
      for (const row of await outbox.claim(queue, free, this.#runner)) this.#start(row, kind);
      for (const row of left) await this.#takeOver(row, kind);
    }
  }

  async #stopUnwanted(): Promise<void> {
    const held = new Map((await this.#store.outbox.held(this.#runner)).map((row) => [nameOf(row), row]));
    for (const [name, { row, controller }] of this.#running) {
      if (held.get(name)?.epoch !== row.epoch) controller.abort(leaseLost());
      else if (held.get(name)!.cancel_wanted) controller.abort(jobCancelled);
    }
  }

  /** This counts as a failure, since a job that takes its server down must not do so for ever. */
  async #takeOver(seen: JobRow, kind: Kind): Promise<void> {
    const crash = { failures: seen.failures + 1, attempts: withAttempt(seen, interrupted) };
    const row = await this.#store.outbox.update(seen, { runner: this.#runner, ...crash });
    if (row) this.#start(row, kind);
  }

  #start(row: JobRow, kind: Kind): void {
    const controller = new AbortController();
    const done = this.#attempt(row, kind, controller.signal)
      .then((change) => this.#store.outbox.update(row, { ...change, runner: null }))
      .then(
        () => this.wake(row.tenant),
        (err: unknown) =>
          this.#logger.error(
            { err, tenant: row.tenant, job: nameOf(row) },
            'Could not record a job; it will run again',
          ),
      )
      .finally(() => this.#running.delete(nameOf(row)));
    this.#running.set(nameOf(row), { row, controller, done });
  }

  async #attempt(row: JobRow, kind: Kind, signal: AbortSignal): Promise<JobChange> {
    const erased = kind.erasesPayload && { payload: 'null' };
    const ended = (state: JobState): JobChange => ({ state, ended_at: clock.now(), ...erased });
    if (row.cancel_wanted) return ended('cancelled');
    const { tenant, key, failures } = row;
    const payload: unknown = JSON.parse(row.payload);
    const job = { tenant, kind: row.kind, key, failures, isRepeat: row.epoch > 1, payload, signal };
    const givingUp = failures >= kind.maxFailures;
    try {
      await (givingUp ? kind.onFailure?.(job, attemptsOf(row).at(-1)!.error!) : kind.run(job));
      return givingUp ? ended('failed') : { ...ended('done'), attempts: withAttempt(row) };
    } catch (thrown) {
      if (signal.aborted) return signal.reason === jobCancelled ? ended('cancelled') : {};
      const error = toPublicError(thrown);
      this.#logger.warn({ err: error.cause, tenant, job: nameOf(row) }, `A job failed: ${error.message}`);
      return givingUp ? { due_at: clock.now() + kind.maxPauseMs } : afterFailure(row, kind, error);
    }
  }
}
