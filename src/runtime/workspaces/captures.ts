import { LRUCache } from 'lru-cache';
import type { Connector } from '../../connectors/connector.ts';
import type { Sandbox } from '../../connectors/sandbox.ts';
import { clock } from '../../platform/clock.ts';
import type { Logger } from '../../platform/logger.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { EMPTY_HASH } from '../../store/trees/format.ts';
import { instanceRef, workspaceKey } from './providers.ts';
import type { Times } from './times.ts';
import type { Trees } from './trees.ts';
import type { Unpacking } from './unpacks.ts';

export interface CapturesOptions {
  store: Store;
  trees: Trees;
  times: Pick<Times, 'blobGraceMs'>;
  logger: Logger;
}

const MAX_UNPACKED = 10_000;

/** The tree nearest to its files among those that its row keeps stored. */
const lastTreeOf = (row: WorkspaceRow): string => row.captured ?? row.setup_tree ?? row.base;

/** Files can be saved and read even past `storageBytes`, but not copied. */
export type CapturePurpose = 'copy' | 'read';

/** Stores workspaces' files as trees. The newest is what the next capture builds on, and what a loss falls back to. */
export class Captures {
  readonly #options: CapturesOptions;
  readonly #backups = new Map<string, { cancel: AbortController; done: Promise<unknown> }>();
  /** By workspace. No row names these trees, so their blobs last only as long as the collector's grace. */
  readonly #unpacked = new LRUCache<string, { tree: string; storedAt: number }>({ max: MAX_UNPACKED });

  constructor(options: CapturesOptions) {
    this.#options = options;
  }

  async take(
    row: WorkspaceRow,
    sandbox: Sandbox,
    signal: AbortSignal,
    purpose: CapturePurpose = 'read',
  ): Promise<string> {
    const { store, trees } = this.#options;
    const at = clock.now();
    const quota = { mayOverdraw: purpose === 'read' };
    const captureSince = (previous: string) =>
      trees.write(row.tenant, (staged) => sandbox.capture(staged, { previous, signal }), quota);

    const unpacked = await this.#unpackedInto(row);
    let tree = await captureSince(unpacked ?? lastTreeOf(row));
    if (unpacked) {
      await trees.keep(row.tenant, tree, quota);
      if ((await this.#unpackedInto(row)) !== unpacked) tree = await captureSince(lastTreeOf(row));
    }
    if (!row.transactional) await store.forTenant(row.tenant).workspaces.noteCapture(row.id, tree, at);
    return tree;
  }

  /** Spares the next capture storing again what an archive or a restore brought, if that is most of the workspace. */
  noteUnpacked(row: WorkspaceRow, { tree, replace }: Unpacking, storedAt: number): void {
    if (replace || lastTreeOf(row) === EMPTY_HASH) this.#unpacked.set(workspaceKey(row), { tree, storedAt });
  }

  /** A capture that nobody asked for. Resolves with whether it worked, and rejects only if the sandbox is gone. */
  async backUp(row: WorkspaceRow, connector: Connector): Promise<boolean> {
    // Until set-up has ended, the files that count are those that are stored.
    if (row.setup_due) return true;
    const cancel = new AbortController();
    const taking = connector.connect(instanceRef(row)).then((sandbox) => this.take(row, sandbox, cancel.signal));
    const backup = { cancel, done: taking.catch(() => {}) };
    this.#backups.set(workspaceKey(row), backup);
    try {
      await taking;
      return true;
    } catch (err) {
      if (cancel.signal.aborted) return false;
      if (isErrorOf(err, 'sandbox_gone')) throw err;
      this.#options.logger.warn(
        { err, tenant: row.tenant, workspace: row.id },
        'Could not save the files of a sandbox',
      );
      return false;
    } finally {
      if (this.#backups.get(workspaceKey(row)) === backup) this.#backups.delete(workspaceKey(row));
    }
  }

  /** Before a sandbox is suspended, since a backup that is under way would wake it again. */
  async cancelBackup(row: WorkspaceRow): Promise<void> {
    const backup = this.#backups.get(workspaceKey(row));
    backup?.cancel.abort();
    await backup?.done;
  }

  cancelAll(): void {
    for (const { cancel } of this.#backups.values()) cancel.abort();
  }

  /** The tree that was unpacked since the last capture, while it is sure to be stored. */
  async #unpackedInto(row: WorkspaceRow): Promise<string | undefined> {
    const { trees, times } = this.#options;
    const unpacked = this.#unpacked.get(workspaceKey(row));
    if (!unpacked || unpacked.storedAt <= (row.captured_at ?? 0)) return undefined;
    // Half of the grace is left for clocks that differ.
    const isRecent = clock.now() < unpacked.storedAt + times.blobGraceMs / 2;
    return isRecent && (await trees.hasRoot(row.tenant, unpacked.tree)) ? unpacked.tree : undefined;
  }
}
