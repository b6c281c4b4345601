import type { Chore } from '../../platform/repeat.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Store } from '../../store/store.ts';

export const DEFAULT_OVERLOAD_MS = 3000;
const SAMPLE_MS = 250;
/** A request needs at least this many turns of the event loop. */
const TURNS = 2;

/** Turns new work away while it would only join a queue that is already long, so that another replica can take it. */
export class Overload {
  readonly #store: Store;
  readonly #limitMs: number;
  #sampledAt: number | undefined;
  /** The last two, since one long pause is no overload. */
  #lagsMs = [0, 0];

  readonly chore: Chore = {
    name: 'time the event loop',
    everyMs: SAMPLE_MS,
    pass: async () => {
      const now = performance.now();
      this.#lagsMs = [this.#lagsMs[1]!, now - (this.#sampledAt ?? now) - SAMPLE_MS];
      this.#sampledAt = now;
    },
  };

  constructor(store: Store, limitMs = DEFAULT_OVERLOAD_MS) {
    this.#store = store;
    this.#limitMs = limitMs;
  }

  /** Tenants take turns at commits, so one's backlog refuses no other. */
  check(tenant: string, writes: boolean): void {
    const { links, commits } = this.#store;
    if (!links) return;
    const queue =
      (links.waitMs > this.#limitMs && 'connections') ||
      (Math.min(...this.#lagsMs) * TURNS > this.#limitMs && 'processor') ||
      (writes && commits.waitMs(tenant) > this.#limitMs && 'commits');
    if (!queue) return;
    throw new BulkheadError('overloaded', 'This server has more work than it can do, so nothing was started.', {
      details: 'Try again.',
      meta: { queue, retryAfterMs: 1000 },
    });
  }
}
