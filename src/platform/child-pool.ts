import { availableParallelism } from 'node:os';
import { Member } from './child-pool-member.ts';
import type { Child, ChildProgram } from './child-pool-process.ts';
import { Waiters } from './child-pool-waiters.ts';

export { ChildDiedError, type Child } from './child-pool-process.ts';

/** A start costs far more than most jobs, so a key gets another child only after a job has waited this long. */
const PATIENCE_MS = 150;
/** The same while a child is at a brief job. A new child would also have to fill its caches again. */
const BRIEF_PATIENCE_MS = 1500;
/** When there are more keys than children, a child with work to do keeps its place for this long. */
const TURN_MS = 2000;
const RECHECK_MS = 25;
/** A start takes a core from the jobs at hand, so a spare is replaced once none has begun for a while, or at last. */
const SPARE_AFTER_MS = { lull: 500, atMost: 5000 };

export interface ChildPoolOptions extends ChildProgram {
  maxChildren: number;
  maxPerKey: number;
  /** How many of `maxChildren` are kept for keys that have no child yet. */
  reserved?: number;
  /** A child that has had no job for this long is retired. */
  idleMs: number;
}

/** A job's hold on its child. */
export interface Loan {
  /**
   * Says whether the job is only waiting for time to pass. A key that can get no more children runs its other jobs in
   * a child whose jobs all rest, so a caller that rests must tell the messages of several jobs apart.
   */
  rest(resting: boolean): void;
}

/**
 * Warm, disposable Node processes for work that may spin or run out of memory. A child serves one key for its whole
 * life, one working job at a time. It has an empty environment and never outlives this process.
 *
 * @example await pool.run(tenant, signal, (child) => (child.send(question), child.receive()));
 */
export class ChildPool {
  readonly #options: ChildPoolOptions;
  readonly #cores = availableParallelism();
  readonly #members = new Set<Member>();
  readonly #waiters = new Waiters();
  readonly #sweep: NodeJS.Timeout;
  #recheck: NodeJS.Timeout | undefined;
  #lastLoan = 0;
  #keepsSpare = false;
  #closed = false;

  constructor(options: ChildPoolOptions) {
    this.#options = options;
    this.#sweep = setInterval(() => this.#retireIdle(), options.idleMs / 4).unref();
  }

  get size(): number {
    return this.#members.size;
  }

  /** From now on, keeps a spare child ready for the next key that needs one. */
  warm(): void {
    this.#keepsSpare = true;
    if (!this.#closed && this.size < this.#options.maxChildren && this.#of(undefined).length === 0) {
      void this.startSpare();
    }
  }

  /** Starts one child for the next key that needs one, and tells whether it came up. */
  startSpare(): Promise<boolean> {
    return this.#start(undefined);
  }

  /**
   * Waits for a child and lends it to `job`. An abort ends the wait or kills the child, and rejects with the signal's
   * reason. If the job throws, the child is killed too. Either way it is dead by the time this rejects, unless the job
   * was resting beside others: those may finish first. Others wait longer for a child whose job is `brief`.
   */
  async run<Result>(
    key: string,
    signal: AbortSignal,
    job: (child: Child, loan: Loan) => Promise<Result>,
    { brief = false } = {},
  ): Promise<Result> {
    const member = await this.#acquire(key, signal, brief);
    const { child } = member;
    const kill = (): void => child.kill();
    let resting = false;
    const rest = (rests: boolean): void => {
      member.working += Number(resting) - Number(rests);
      resting = rests;
    };
    signal.addEventListener('abort', kill);
    child.keepParentAlive(true);
    try {
      signal.throwIfAborted();
      return await job(child, { rest: (rests) => (rest(rests), this.#dispatch()) });
    } catch (error) {
      if (resting) member.condemned = true;
      else kill();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener('abort', kill);
      rest(true);
      if (--member.jobs > 0 && !child.killed) {
        this.#dispatch();
      } else if (child.usable && !member.condemned) {
        child.keepParentAlive(false);
        member.becomeIdle();
        this.#dispatch();
      } else {
        kill();
        await child.closed;
      }
    }
  }

  /** Ends these keys' children, and so all that they remember. One that is at work finishes its jobs first. */
  async forget(keys: ReadonlySet<string>): Promise<void> {
    const members = [...this.#members].filter(({ key }) => key !== undefined && keys.has(key));
    for (const member of members) if (member.state === 'busy') member.condemned = true;
    await Promise.all(members.filter(({ state }) => state === 'idle').map((member) => this.#retire(member)));
  }

  /** Kills every child, also those at work. */
  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#sweep);
    for (const key of this.#waiters.keys) this.#waiters.reject(key, new Error('The child pool is closed.'));
    await Promise.all([...this.#members].map((member) => this.#retire(member)));
  }

  #acquire(key: string, signal: AbortSignal, brief: boolean): Promise<Member> {
    signal.throwIfAborted();
    if (this.#closed) throw new Error('The child pool is closed.');
    const member = this.#waiters.join(key, signal, brief);
    this.#dispatch();
    return member;
  }

  /** Keys with the fewest children go first, and among those the one that has waited longest. */
  #dispatch(): void {
    const turns = this.#waiters.keys.map((key) => ({
      key,
      has: this.#of(key).length,
      since: this.#waiters.of(key)[0]!.since,
    }));
    for (const { key } of turns.sort((a, b) => a.has - b.has || a.since - b.since)) {
      do this.#lendIdle(key);
      while (this.#needsChild(key) && this.#addChild(key));
      this.#lendResting(key);
    }
    if (this.#waiters.keys.length === 0 || this.#recheck) return;
    this.#recheck = setTimeout(() => {
      this.#recheck = undefined;
      this.#dispatch();
    }, RECHECK_MS);
  }

  /** Always the oldest children first, so that the ones a burst left behind stay idle and retire. */
  #lendIdle(key: string): void {
    for (const member of this.#of(key)) {
      if (member.state !== 'idle') continue;
      if (member.child.usable) this.#lend(member, key);
      else void this.#retire(member);
    }
  }

  /** A last resort, since jobs that share a child die together. */
  #lendResting(key: string): void {
    if (this.#waiters.of(key).length === 0 || this.#mayGrow(key)) return;
    for (const member of this.#of(key).sort((a, b) => a.jobs - b.jobs)) if (member.isResting) this.#lend(member, key);
  }

  #lend(member: Member, key: string): void {
    const waiter = this.#waiters.takeFirst(key);
    if (!waiter) return;
    this.#lastLoan = performance.now();
    member.takeJob(waiter.brief);
    waiter.resolve(member);
  }

  /** Whether a key's own cap, and the children that others are using, leave room for it to have another. */
  #mayGrow(key: string): boolean {
    const { maxChildren, maxPerKey, reserved = 0 } = this.#options;
    const has = this.#of(key).length;
    const inUse = [...this.#members].filter((member) => member.key !== undefined && member.state !== 'idle').length;
    return has === 0 || (has < maxPerKey && inUse < maxChildren - reserved);
  }

  #needsChild(key: string): boolean {
    const own = this.#of(key);
    const starting = own.filter((member) => member.state === 'starting').length;
    const unprovided = this.#waiters.of(key)[starting];
    if (!unprovided || !this.#mayGrow(key)) return false;
    if (own.length === 0) return true;
    const patienceMs = own.some((member) => member.isSoonFree) ? BRIEF_PATIENCE_MS : PATIENCE_MS;
    const longAgo = performance.now() - PATIENCE_MS;
    if (performance.now() - unprovided.since < patienceMs || own.every((member) => member.readyAt > longAgo))
      return false;
    // More children than cores would not get short jobs done sooner. One held by a long job does not count.
    return own.filter((member) => member.state === 'starting' || member.since > longAgo).length < this.#cores;
  }

  #addChild(key: string): boolean {
    const [spare] = this.#of(undefined);
    if (spare) {
      spare.key = key;
      spare.readyAt = Math.max(spare.readyAt, performance.now());
    } else if (this.size < this.#options.maxChildren || this.#makeRoomFor(key)) {
      void this.#start(key);
    } else {
      return false;
    }
    if (this.#keepsSpare) this.#warmInLull(performance.now() + SPARE_AFTER_MS.atMost);
    return true;
  }

  #warmInLull(atLast: number): void {
    setTimeout(() => {
      const isLull =
        performance.now() - this.#lastLoan > SPARE_AFTER_MS.lull &&
        !this.#members.values().some((member) => member.isSoonFree);
      if (isLull || performance.now() > atLast) this.warm();
      else this.#warmInLull(atLast);
    }, SPARE_AFTER_MS.lull).unref();
  }

  #makeRoomFor(key: string): boolean {
    const has = this.#of(key).length;
    const idle = [...this.#members].filter((member) => member.state === 'idle').sort((a, b) => a.since - b.since);
    const evicted =
      idle.find((member) => this.#waiters.of(member.key!).length === 0) ??
      idle.find((member) => this.#of(member.key).length > has + 1) ??
      idle.find((member) => has === 0 && performance.now() - member.readyAt > TURN_MS);
    if (evicted) void this.#retire(evicted);
    return evicted !== undefined;
  }

  async #start(key: string | undefined): Promise<boolean> {
    const member = new Member(this.#options, key);
    this.#members.add(member);
    void member.child.closed.then(() => this.#members.delete(member));
    try {
      await member.start();
    } catch (error) {
      if (member.key !== undefined) this.#waiters.reject(member.key, error);
      return false;
    }
    this.#dispatch();
    return true;
  }

  #retireIdle(): void {
    const longAgo = performance.now() - this.#options.idleMs;
    for (const member of this.#members) {
      if (member.key !== undefined && member.state === 'idle' && member.since < longAgo) void this.#retire(member);
    }
  }

  #retire(member: Member): Promise<void> {
    this.#members.delete(member);
    return member.end();
  }

  #of(key: string | undefined): Member[] {
    return [...this.#members].filter((member) => member.key === key);
  }
}
