import { clock } from '../../platform/clock.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { LEASE_MS } from '../presence.ts';
import { specOf } from './providers.ts';

/** A sandbox may stay awake this much longer than it has to, so that most uses need not write down their time. */
const SLACK = 1.1;

/** When a sandbox that is in use now is to fall asleep. */
export class IdleTime {
  readonly #store: Store;
  /** For workspaces that do not set their own. */
  readonly #defaultMs: number;

  constructor(store: Store, defaultMs: number) {
    this.#store = store;
    this.#defaultMs = defaultMs;
  }

  sleepAt(row: WorkspaceRow): number {
    return clock.now() + Math.ceil(this.#idleMs(row) * SLACK);
  }

  wouldSleepEarly(row: WorkspaceRow): boolean {
    return (row.sleep_at ?? 0) < clock.now() + this.#idleMs(row);
  }

  /** Counts the idle time from now, if the sandbox is still awake. Resolves with its time to sleep. */
  async restart(row: WorkspaceRow): Promise<number> {
    const sleepAt = this.sleepAt(row);
    await this.#store.forTenant(row.tenant).workspaces.postponeSleep(row.id, sleepAt);
    return sleepAt;
  }

  #idleMs(row: WorkspaceRow): number {
    // Among several servers the time to sleep is a visitor's lease, which has to outlast its renewal.
    return Math.max(specOf(row).idleMs ?? this.#defaultMs, this.#store.shared ? LEASE_MS : 0);
  }
}
