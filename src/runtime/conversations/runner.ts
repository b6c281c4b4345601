import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { telemetry } from '../../platform/telemetry/index.ts';
import { clock } from '../../platform/clock.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { Limits } from '../../protocol/limits.ts';
import type { Change } from '../../store/change.ts';
import { CHECKED, keyText } from '../../store/group-commit.ts';
import { DISK_WAIT_MS } from '../../store/runners.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { Chore } from '../../platform/repeat.ts';
import { Bell } from '../bell.ts';
import { Aside } from './aside.ts';
import { claim, fenced, isAborted, isInLine, isOutage, leaseLost, release } from './leases.ts';
import { Line } from './line.ts';
import { runSubmission, type Fresh, type RunServices } from './run.ts';
import { abortedError } from './settlement.ts';

/** Work beyond this waits in the database. */
const MAX_RUNS = 2000;
/** On top of those, for tenants that run only a few here, so that a full server still starts their first messages. */
const RESERVE = { runs: 200, perTenant: 4 };
const RETRY_MS = 1000;
const MAX_PAUSE_MS = 60_000;
/** Whoever has the row locked is claiming it, or finds it again a second later. */
const CLAIM = { ...CHECKED, skipLocked: true };

export interface RunnerOptions extends Omit<RunServices, 'stepAside'> {
  id: string;
}

interface Active {
  /** As it was claimed. */
  lease: ConversationRow;
  controller: AbortController;
  aside: Aside;
}

/** Runs the conversations whose lease this process holds, and takes those that nobody attends. */
export class Runner {
  readonly #id: string;
  readonly #shared: RunServices;
  readonly #active = new Map<string, Active>();
  readonly #driving = new Set<Promise<void>>();
  /** How often each submission has been interrupted here. A nearly full disk can do that after every model call. */
  readonly #setbacks = new LRUCache<string, number>({ max: MAX_RUNS });
  readonly #drained = new AbortController();
  readonly #line: Line;
  readonly #freedSlots: Bell;
  #handingOver = false;

  readonly chores: Chore[] = [
    { name: 'look for work', everyMs: 1000, pass: () => this.#lookForWork() },
    {
      name: 'look for aborts',
      everyMs: 1000,
      wakeBy: (wake) => this.#onAbortElsewhere(wake),
      pass: () => this.#checkLeases(),
    },
  ];

  constructor({ id, ...shared }: RunnerOptions) {
    this.#id = id;
    setMaxListeners(0, this.#drained.signal);
    this.#shared = { ...shared, stepAside: (lease, wait) => this.#stepAside(lease, wait) };
    this.#line = new Line({
      ...shared,
      disks: shared.services.disks.reachable,
      roomFor: (tenant) => this.#roomFor(tenant),
      take: (row) => this.#take(row, true),
    });
    const { commits, wakeups } = shared.store;
    this.#freedSlots = new Bell({ wakeups, topic: 'slot' });
    commits.on('commit', ({ conversation }) => conversation && this.#noticeAbort(conversation));
    if (shared.store.shared) commits.on('commit', ({ conversation }) => conversation && this.#tellOthers(conversation));
    wakeups.on('line', (tenant) => this.#line.joined(tenant));
    // Those in line may be waiting for this server's disk.
    wakeups.on('slot', (tenant) => this.#line.freed(tenant));
    shared.services.presence.on('lapse', () => this.#interruptAll());
  }

  /**
   * Inside a checked write: takes the lease if it is free, and both the tenant and this server have room. Once the write
   * is on disk, call `start` if it did, and otherwise `enqueue`. Unless it `goesFirst`, it leaves room for those in line.
   */
  tryClaim(change: Change, { goesFirst, anyDisk }: { goesFirst: boolean; anyDisk?: boolean }): boolean {
    const row = change.conversation!;
    const { limits, others } = change.account;
    if (!isInLine(row) || !this.#takesWork || !(anyDisk || this.#shared.services.disks.isHere(row))) return false;
    const ahead = others.running + others.returning + (goesFirst ? 0 : others.lined);
    const fits = ahead < (limits.concurrentRuns ?? Infinity) && this.#roomFor(row.tenant) > 0;
    if (!fits && !isAborted(row)) return false;
    claim(row, this.#id);
    return true;
  }

  enqueue(row: ConversationRow): void {
    if (isInLine(row)) this.#line.joined(row.tenant);
  }

  start(lease: ConversationRow, fresh?: Fresh): void {
    const driving = this.#drive(lease, fresh).finally(() => this.#driving.delete(driving));
    this.#driving.add(driving);
  }

  /** Takes no more work, waits for what is running, and on `giveUp` hands the rest over. */
  async drain(giveUp: AbortSignal): Promise<void> {
    this.#drained.abort();
    const handOver = (): void => {
      this.#handingOver = true;
      this.#interruptAll();
    };
    // A claim that is being committed starts its run first.
    await this.#shared.store.commits.idle();
    if (giveUp.aborted) handOver();
    else giveUp.addEventListener('abort', handOver);
    while (this.#driving.size > 0) await Promise.all(this.#driving);
  }

  get #draining(): boolean {
    return this.#drained.signal.aborted;
  }

  get #takesWork(): boolean {
    return !this.#draining && this.#shared.services.presence.verify();
  }

  #interruptAll(): void {
    for (const { controller } of this.#active.values()) controller.abort(leaseLost());
  }

  /** Brings what runs here in line with the database. It waits for no commit, so that nothing delays an abort. */
  async #checkLeases(): Promise<void> {
    const before = [...this.#active];
    const held = new Map((await this.#shared.store.runners.held(this.#id)).map((row) => [keyText(row), row]));
    for (const [key, { lease, controller }] of before) {
      const row = held.get(key);
      if (row?.uid !== lease.uid || row.epoch !== lease.epoch) controller.abort(leaseLost());
    }
    for (const [key, row] of held) {
      this.#noticeAbort(row);
      // A claim can reach the disk although its commit seemed to fail. If this fails too, the next look finds it again.
      if (!this.#active.has(key) && this.#takesWork) this.#take(row, true).catch(() => {});
    }
  }

  async #lookForWork(): Promise<void> {
    if (!this.#takesWork) return;
    const { store, services } = this.#shared;
    const unattended = await store.runners.unattended(this.#id, MAX_RUNS, services.disks.reachable);
    // Or a run could go on here while its earlier command counts as attended.
    if (store.shared && unattended.length > 0) await store.runners.buryDead();
    await Promise.all(unattended.map((row) => this.#take(row, true)));
    for (const tenant of await store.runners.tenantsInLine(services.disks.reachable)) this.#line.joined(tenant);
  }

  #onAbortElsewhere(wake: () => void): void {
    // Not only for a run that is active here, since its claim may be on its way back from the database.
    this.#shared.store.wakeups.on('abort', (runner) => runner === this.#id && wake());
  }

  #tellOthers(row: ConversationRow): void {
    const { store, services } = this.#shared;
    if (isAborted(row) && row.runner !== null && row.runner !== this.#id) store.wakeups.send('abort', row.runner);
    if (isInLine(row) && (this.#roomFor(row.tenant) <= 0 || !services.disks.isHere(row)))
      store.wakeups.send('line', row.tenant);
  }

  #noticeAbort(row: ConversationKey & Pick<ConversationRow, 'uid' | 'aborted'>): void {
    const active = row.aborted > 0 ? this.#active.get(keyText(row)) : undefined;
    if (active?.lease.uid === row.uid && row.aborted > active.lease.settled) active.controller.abort(abortedError());
  }

  #roomFor(tenant: string): number {
    if (!this.#takesWork) return 0;
    if (this.#active.size < MAX_RUNS) return MAX_RUNS - this.#active.size;
    const working = [...this.#active.values()].filter(({ aside }) => !aside.isWaiting);
    const own = working.filter(({ lease }) => lease.tenant === tenant).length;
    const room = MAX_RUNS - working.length;
    return Math.max(room, Math.min(RESERVE.perTenant - own, room + RESERVE.runs));
  }

  /** Starts it, or else leaves it in line, unless it was claimed since it was seen. Resolves with whether it is out of line. */
  async #take(seen: ConversationKey & Pick<ConversationRow, 'uid' | 'epoch'>, goesFirst: boolean): Promise<boolean> {
    const write = (change: Change) => {
      const row = change.conversation;
      // It is locked, or has been deleted.
      if (!row) return { row };
      if (row.uid !== seen.uid || row.epoch !== seen.epoch) return undefined;
      if (row.runner !== null && this.#active.get(keyText(row))?.lease.epoch === row.epoch) return undefined;
      const isTakeover = row.runner !== null && row.runner !== this.#id;
      // From here on it waits for its disk to come back.
      if (isTakeover) row.updated_at = clock.now();
      row.runner = null;
      const anyDisk = row.updated_at < clock.now() - DISK_WAIT_MS;
      return { row, isTakeover, claimed: this.tryClaim(change, { goesFirst, anyDisk }) };
    };
    const taken = await this.#shared.store.commits.write(seen, write, CLAIM);
    if (!taken?.row) return taken === undefined;
    if (taken.isTakeover) telemetry?.add('bulkhead.lease.takeovers', 1);
    if (taken.claimed) this.start(taken.row);
    else if (!goesFirst) this.enqueue(taken.row);
    return taken.claimed;
  }

  async #drive(lease: ConversationRow, fresh: Fresh | undefined): Promise<void> {
    const key = keyText(lease);
    const controller = new AbortController();
    const onFreed = (): void => this.#freed(lease.tenant);
    const { commits } = this.#shared.store;
    const aside = new Aside({ commits, lease, signal: controller.signal, freedSlots: this.#freedSlots, onFreed });
    const active = { lease, controller, aside };
    // It may have gone to another server and come back, before its last run here has noticed.
    const earlier = this.#active.get(key);
    if (earlier && earlier.lease.epoch < lease.epoch - 1) earlier.controller.abort(leaseLost());
    this.#active.set(key, active);
    try {
      if (this.#handingOver || !this.#shared.services.presence.verify()) throw leaseLost();
      const left = await runSubmission(this.#shared, lease, controller, fresh);
      // It has another submission, or its answer came while the run was letting go. A failure only delays it.
      if (isInLine(left) && !this.#draining) this.#take(left, false).catch(() => {});
    } catch (error) {
      controller.abort(leaseLost(error));
      await this.#giveBack(lease, isErrorOf(error, 'lease_lost') ? error.cause : error);
    } finally {
      if (this.#active.get(key) === active) this.#active.delete(key);
      onFreed();
    }
  }

  #freed(tenant: string): void {
    const { store } = this.#shared;
    this.#freedSlots.ringHere(tenant);
    this.#line.freed(tenant);
    if (!store.shared) return;
    // Only under a limit can a run on another server be waiting for it.
    const tell = ({ concurrentRuns }: Limits) =>
      typeof concurrentRuns === 'number' && store.wakeups.send('slot', tenant);
    store.tenants.limitsOf(tenant).then(tell, () => {});
  }

  #stepAside<Result>(lease: ConversationRow, wait: () => Promise<Result>): Promise<Result> {
    const active = this.#active.get(keyText(lease));
    return active?.lease === lease ? active.aside.during(wait) : wait();
  }

  /** Neither a handover nor an outage of the database uses up one of the submission's attempts. */
  async #giveBack(lease: ConversationRow, cause: unknown): Promise<void> {
    if (isErrorOf(cause, 'lease_lost')) return;
    const { tenant, uid } = lease;
    if (cause) this.#shared.logger.error({ err: cause, tenant, uid }, 'A run was interrupted, and will be resumed');
    const give = (change: Change): void => {
      const row = fenced(change, lease);
      if (!cause || isOutage(cause)) release(row);
      else row.runner = null;
    };
    const pause = (ms: number) => sleep(ms, undefined, { signal: this.#drained.signal }).catch(() => {});
    if (cause) {
      const submission = `${lease.uid} ${lease.settled}`;
      const earlier = this.#setbacks.get(submission) ?? 0;
      this.#setbacks.set(submission, earlier + 1);
      await pause(Math.min(RETRY_MS * 2 ** earlier, MAX_PAUSE_MS));
    }
    for (;;) {
      try {
        return await this.#shared.store.commits.write(lease, give);
      } catch (error) {
        if (isErrorOf(error, 'lease_lost') || this.#draining) return;
        await pause(RETRY_MS);
      }
    }
  }
}
