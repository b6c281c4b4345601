import type { Change } from '../../store/change.ts';
import { CHECKED, type GroupCommit } from '../../store/group-commit.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { Bell } from '../bell.ts';
import { fenced } from './leases.ts';

export interface AsideOptions {
  commits: GroupCommit;
  lease: ConversationRow;
  signal: AbortSignal;
  /** Rings with a tenant's id when one of its slots comes free. */
  freedSlots: Bell;
  onFreed(): void;
}

/** Gives a run's slot up while it waits for other runs, which could otherwise never start. It keeps its lease. */
export class Aside {
  readonly #options: AsideOptions;
  #waits = 0;

  constructor(options: AsideOptions) {
    this.#options = options;
  }

  get isWaiting(): boolean {
    return this.#waits > 0;
  }

  /** After the last of its waits, the run goes on only once it has a slot again. */
  async during<Result>(wait: () => Promise<Result>): Promise<Result> {
    const { commits, lease, signal, freedSlots } = this.#options;
    try {
      if (this.#waits++ === 0) {
        await commits.write(lease, (change) => void (fenced(change, lease).aside = 'waiting'));
        this.#options.onFreed();
      }
      return await wait();
    } finally {
      const comeBack = () => commits.write(lease, (change) => this.#comeBack(change), CHECKED);
      if (--this.#waits === 0 && !signal.aborted)
        await freedSlots.until(lease.tenant, { waitMs: Infinity, signal }, comeBack, Boolean);
    }
  }

  #comeBack(change: Change): boolean {
    const row = fenced(change, this.#options.lease);
    if (this.isWaiting || row.aside === null) return true;
    const { limits, others } = change.account;
    row.aside = others.running < (limits.concurrentRuns ?? Infinity) ? null : 'returning';
    return row.aside === null;
  }
}
