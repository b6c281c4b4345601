import type { Hold } from '../../store/holds.ts';
import type { Store } from '../../store/store.ts';
import { Turns } from '../workspaces/turns.ts';
import { budgetExceeded, capOf, type Cap } from './budget.ts';
import type { LogWriter } from './log-writer.ts';

/** How soon a waiting call notices what another server has given back. */
const POLL_MS = 100;

export interface HoldRequest {
  tenant: string;
  writer: LogWriter;
  /** The most that the call can cost. */
  amount: number;
  signal: AbortSignal;
}

/** Sets money aside for the model calls of tenants with a monthly cap. The database decides, for all servers. */
export class MonthlyCaps {
  /** Of a tenant's calls that wait here, only the first keeps asking. */
  readonly #lines = new Turns();
  /** By tenant: ends the pause of the first in its line. */
  readonly #wakers = new Map<string, () => void>();
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
    store.commits.on('commit', ({ key, uses }) => uses.length > 0 && this.#wakers.get(key.tenant)?.());
  }

  async of(tenant: string): Promise<Cap | undefined> {
    const limit = (await this.#store.tenants.limitsOf(tenant)).monthlyCostUsd ?? undefined;
    return limit === undefined ? undefined : capOf('month', 'costUsd', limit);
  }

  /** Resolves with the amount that is now held, which the caller has to release. */
  async hold(request: HoldRequest): Promise<number> {
    const { tenant, signal } = request;
    // Or a run that has just given its hold back would always be first to ask again.
    const atOnce = this.#lines.isTaken(tenant) ? undefined : await this.#ask(request);
    if (atOnce !== undefined) return atOnce;
    using line = new DisposableStack();
    line.defer(await this.#lines.take(tenant, signal));
    for (;;) {
      const held = await this.#ask(request);
      if (held !== undefined) return held;
      await this.#pause(tenant);
      signal.throwIfAborted();
    }
  }

  async #pause(tenant: string): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    using _poll = setTimeout(resolve, POLL_MS);
    this.#wakers.set(tenant, resolve);
    await promise;
    this.#wakers.delete(tenant);
  }

  async #ask({ tenant, writer, amount }: HoldRequest): Promise<number | undefined> {
    // An admin may change it during a wait.
    const cap = await this.of(tenant);
    if (!cap) return 0;
    const { answer } = await writer.commit((change): Hold => (change.hold = { amount, limit: cap.limit }));
    if (answer === 'reached') throw budgetExceeded(cap);
    return answer === 'granted' ? amount : undefined;
  }
}
