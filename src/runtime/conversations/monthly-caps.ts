import { setTimeout as sleep } from 'node:timers/promises';
import type { Hold } from '../../store/holds.ts';
import type { Store } from '../../store/store.ts';
import { Turns } from '../workspaces/turns.ts';
import { budgetExceeded, capOf, type Cap } from './budget.ts';
import type { LogWriter } from './log-writer.ts';

const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 250;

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
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  async of(tenant: string): Promise<Cap | undefined> {
    const limit = (await this.#store.tenants.limitsOf(tenant)).monthlyCostUsd ?? undefined;
    return limit === undefined ? undefined : capOf('month', 'costUsd', limit);
  }

  /** Resolves with the amount that is now held, which the caller has to release. */
  async hold(request: HoldRequest): Promise<number> {
    const { tenant, signal } = request;
    let held = await this.#ask(request);
    if (held !== undefined) return held;
    using line = new DisposableStack();
    line.defer(await this.#lines.take(tenant, signal));
    for (
      let pause = FIRST_PAUSE_MS;
      (held = await this.#ask(request)) === undefined;
      pause = Math.min(pause * 2, MAX_PAUSE_MS)
    )
      await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
    return held;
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
