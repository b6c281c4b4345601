import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import type { TurnKind, TurnQueries } from '../../store/turns.ts';
import { Bell } from '../bell.ts';
import type { Presence } from '../presence.ts';
import { workspaceKey } from './providers.ts';
import { Turns } from './turns.ts';

const RETRY_MS = 250;

type WorkspaceId = Pick<WorkspaceRow, 'tenant' | 'id'>;

/** Turns at a workspace among all servers. Callers line up in their own process, and only the first asks the database. */
export class SharedTurns {
  readonly here = new Turns();
  readonly #queries: TurnQueries | undefined;
  readonly #presence: Presence;
  readonly #freed: Bell;

  constructor(kind: TurnKind, store: Store, presence: Presence) {
    this.#queries = store.shared ? store.turns(kind, presence.id) : undefined;
    this.#presence = presence;
    this.#freed = new Bell({ wakeups: store.wakeups, topic: 'turn' });
  }

  /** Resolves with the function that ends the turn. */
  async take(workspace: WorkspaceId, signal: AbortSignal): Promise<() => void> {
    const endHere = await this.here.take(workspaceKey(workspace), signal);
    return this.#queries ? this.extend(workspace, endHere, signal) : endHere;
  }

  /** Makes a turn in this process one among all servers, and takes it over. */
  async extend(workspace: WorkspaceId, endHere: () => void, signal: AbortSignal): Promise<() => void> {
    const key = workspaceKey(workspace);
    let ending: Promise<void> | undefined;
    const end = (): void => void (ending ??= this.#leave(workspace).finally(endHere));
    let tries = 0;
    try {
      await this.#freed.until(
        key,
        { waitMs: Infinity, signal },
        () => (tries++, this.#queries!.take(workspace)),
        Boolean,
      );
      // The place after it has come free.
      if (tries > 1) this.#freed.ring(key);
      return end;
    } catch (error) {
      end();
      throw error;
    }
  }

  /** It keeps trying, since the turn would otherwise stay taken for as long as this server lives. */
  async #leave(workspace: WorkspaceId): Promise<void> {
    while (!this.#presence.isLeaving) {
      try {
        if (await this.#queries!.leave(workspace)) this.#freed.ring(workspaceKey(workspace));
        return;
      } catch {
        await sleep(RETRY_MS);
      }
    }
  }
}
