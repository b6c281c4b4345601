import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadError, ERROR_STATUS } from '../../protocol/errors.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import { toPublicError } from '../../store/storage-error.ts';
import type { Store } from '../../store/store.ts';
import type { Presence } from '../presence.ts';
import type { Connection, Lifecycle } from './lifecycle.ts';
import { workspaceKey } from './providers.ts';
import type { Trees } from './trees.ts';
import { Turns } from './turns.ts';

const POLL_MS = 200;
/** Failures with these statuses pass by themselves. */
const PASSING = [429, 503];

export interface UnpacksOptions {
  store: Store;
  trees: Trees;
  lifecycle: Lifecycle;
  runner: string;
  presence: Presence;
}

export interface Unpacking {
  tree: string;
  replace: boolean;
}

/**
 * Puts a tree into a real file system, which takes it a file at a time. The tree is noted on the workspace's row until
 * all of it is in. Callers wait for that, and after a crash the first of them finishes it.
 */
export class Unpacks {
  readonly #options: UnpacksOptions;
  readonly #turns = new Turns();
  readonly #reads = new Set<{ key: string; done: Promise<unknown> }>();
  #closing = false;

  constructor(options: UnpacksOptions) {
    this.#options = options;
  }

  /** Once it has begun to write, `signal` no longer stops it. */
  run(connection: Connection, unpacking: Unpacking, signal: AbortSignal): Promise<void> {
    const key = workspaceKey(connection.row);
    return this.#inTurn(connection.row, signal, async () => {
      await Promise.allSettled([...this.#reads].flatMap((read) => (read.key === key ? read.done : [])));
      signal.throwIfAborted();
      do await this.#finishEarlier(connection, signal);
      while (!(await this.#unpack(connection, unpacking, null)));
    });
  }

  /** Resolves once the workspace is not halfway through a tree. */
  async settle(connection: Connection, signal: AbortSignal): Promise<void> {
    if (connection.row.unpack_tree === null) return;
    await this.#inTurn(connection.row, signal, () => this.#finishEarlier(connection, signal));
  }

  /** For a read of many entries: this server unpacks nothing into the workspace meanwhile. Such reads can overlap. */
  async apart<Result>(row: WorkspaceRow, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const key = workspaceKey(row);
    const read = await this.#inTurn(row, signal, async () => {
      const started = { key, done: work() };
      this.#reads.add(started);
      return started;
    });
    return read.done.finally(() => this.#reads.delete(read));
  }

  /** What fails from now on is left for the next server. */
  stop(): void {
    this.#closing = true;
  }

  async #inTurn<Result>(row: WorkspaceRow, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    const endTurn = await this.#turns.take(workspaceKey(row), signal);
    return work().finally(endTurn);
  }

  async #finishEarlier(connection: Connection, signal: AbortSignal): Promise<void> {
    const { store, lifecycle, runner } = this.#options;
    for (;;) {
      const row = await lifecycle.get(connection.row.tenant, connection.row.id);
      if (row.unpack_tree === null) return;
      const owner = row.unpack_runner!;
      if (owner !== runner && (await store.upkeep.isLive(owner))) await sleep(POLL_MS, undefined, { signal });
      else await this.#unpack(connection, { tree: row.unpack_tree, replace: row.unpack_replace === 1 }, owner);
    }
  }

  /** False, with nothing done, unless the row's unpacking is still `owner`'s. */
  async #unpack({ row, sandbox }: Connection, unpacking: Unpacking, owner: string | null): Promise<boolean> {
    const { store, trees, runner, presence } = this.#options;
    // Another server may finish it then, and callers go on to change the files.
    const { term } = presence;
    const { workspaces } = store.forTenant(row.tenant);
    if (!(await workspaces.swapUnpacking(row.id, owner, { ...unpacking, runner }))) return false;
    try {
      await sandbox.unpack(trees.of(row.tenant), { ...unpacking, signal: term });
    } catch (thrown) {
      const error = toPublicError(term.aborted ? term.reason : thrown);
      if (this.#closing || PASSING.includes(ERROR_STATUS[error.type])) throw error;
      // Or a fault that stays would shut out the very calls that could mend it.
      await workspaces.swapUnpacking(row.id, runner, null);
      throw error.type === 'sandbox_gone' ? error : leftHalfway(error);
    }
    await workspaces.swapUnpacking(row.id, runner, null);
    return true;
  }
}

const leftHalfway = ({ type, message, cause }: BulkheadError): BulkheadError =>
  new BulkheadError(type, `An archive or a restore could not be finished. ${message}`, {
    details: 'Each file is whole, but some may be old and some new. Remove the cause, then repeat it.',
    cause,
  });
