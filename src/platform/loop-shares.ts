import { AsyncLocalStorage } from 'node:async_hooks';

/** How many pieces of each kind of work a loud tenant may start in one turn of the event loop, while others are about. */
const PER_TURN = { request: 3, stop: 3, write: 24, delivery: 24 };
/** A tenant that has the server to itself starts this many times more, since longer turns make for larger commits. */
const ALONE_FACTOR = 8;
const COMPANY_MS = 10_000;
/** A tenant is loud once it has asked for this many pieces in this period or the last. */
const LOUD = { pieces: 100, periodMs: 250 };
/** Backlogs pause this long after a quiet tenant's work, whose next step tends to follow at once. */
const RIGHT_OF_WAY_MS = 5;
/** They never pause for longer than they have been served, so many quiet tenants cannot starve a loud one. */
const MAX_PAUSE_MS = 50;

/** Nor can a flood of connections. */
const MAX_HELD_TURNS = 64;

export type WorkKind = keyof typeof PER_TURN;

interface Lane {
  kind: WorkKind;
  started: number;
  waiting: (() => void)[];
}

/**
 * Shares the event loop out. A message takes about ten turns of it to reach its first text, so those have to be short
 * whatever another tenant sends. Only a loud tenant's work ever waits, each kind in the order that it came.
 */
export class LoopShares {
  readonly #detached = AsyncLocalStorage.snapshot();
  readonly #lanes = new Map<string, Lane>();
  #asked = { now: new Map<string, number>(), before: new Map<string, number>(), until: 0 };
  #companyUntil = 0;
  #quietUntil = 0;
  #pauseLeftMs = MAX_PAUSE_MS;
  #isPaused = false;
  #turnAt = 0;
  #sawConnection = false;
  #heldTurns = 0;
  #isScheduled = false;

  /** Undefined if the work can start at once. */
  wait(kind: WorkKind, tenant: string): Promise<void> | undefined {
    const now = performance.now();
    const key = `${kind} ${tenant}`;
    const isLoud = this.#count(tenant, now) > LOUD.pieces;
    if (!isLoud && !this.#lanes.get(key)?.waiting.length) {
      if (now < this.#companyUntil) this.#quietUntil = now + RIGHT_OF_WAY_MS;
      return undefined;
    }

    if (!this.#isScheduled) this.#turnAt = now;
    const lane = this.#lanes.get(key) ?? { kind, started: 0, waiting: [] };
    this.#lanes.set(key, lane);
    this.#schedule(setImmediate);
    const isPaused = this.#heldTurns > 0 || (now < this.#quietUntil && this.#pauseLeftMs > 0);
    const mayStart = lane.waiting.length === 0 && !isPaused && lane.started++ < this.#perTurn(kind, now);
    return mayStart ? undefined : new Promise((go) => lane.waiting.push(go));
  }

  /** Node accepts only one connection in a turn, so backlogs pause while more may be at the door. */
  noteConnection(): void {
    this.#sawConnection = this.#lanes.size > 0;
  }

  #count(tenant: string, now: number): number {
    if (now > this.#asked.until) {
      const before = now > this.#asked.until + LOUD.periodMs ? new Map<string, number>() : this.#asked.now;
      this.#asked = { now: new Map(), before, until: now + LOUD.periodMs };
    }
    const count = (this.#asked.now.get(tenant) ?? 0) + 1;
    if (this.#asked.now.set(tenant, count).size > 1) this.#companyUntil = now + COMPANY_MS;
    return Math.max(count, this.#asked.before.get(tenant) ?? 0);
  }

  #perTurn(kind: WorkKind, now: number): number {
    return PER_TURN[kind] * (now < this.#companyUntil ? 1 : ALONE_FACTOR);
  }

  #schedule(later: (callback: () => void) => unknown): void {
    if (!this.#isScheduled) this.#detached(later, () => this.#nextTurn());
    this.#isScheduled = true;
  }

  #nextTurn(): void {
    const [now, sawConnection] = [performance.now(), this.#sawConnection];
    this.#isScheduled = this.#sawConnection = false;
    const elapsedMs = now - this.#turnAt;
    this.#turnAt = now;
    this.#pauseLeftMs = Math.min(MAX_PAUSE_MS, this.#pauseLeftMs + (this.#isPaused ? -elapsedMs : elapsedMs));
    this.#heldTurns = sawConnection ? (this.#heldTurns + 1) % MAX_HELD_TURNS : 0;
    this.#isPaused = now < this.#quietUntil && this.#pauseLeftMs > 0;
    if (this.#heldTurns > 0) return this.#schedule(setImmediate);
    if (this.#isPaused) return this.#schedule((callback) => setTimeout(callback, 1));

    for (const [key, lane] of this.#lanes) {
      if (lane.waiting.length === 0) this.#lanes.delete(key);
      const going = lane.waiting.splice(0, this.#perTurn(lane.kind, now));
      lane.started = going.length;
      for (const go of going) go();
    }
    if (this.#lanes.size > 0) this.#schedule(setImmediate);
  }
}
