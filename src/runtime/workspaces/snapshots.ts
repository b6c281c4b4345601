import { fileNotFound, notAFolder } from '../../connectors/file-errors.ts';
import { workspacePath } from '../../connectors/paths.ts';
import { clock } from '../../platform/clock.ts';
import { newId } from '../../platform/ids.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { Snapshot } from '../../protocol/workspaces.ts';
import { DEFAULT_LIMITS as VIRTUAL_LIMITS } from '../../sandbox-virtual/limits.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { ARCHIVE_LIMITS } from '../../store/trees/archive/import.ts';
import type { CapturePurpose, Captures } from './captures.ts';
import { snapshotNotFound } from './errors.ts';
import { fitOver } from './fit-archive.ts';
import type { Lifecycle } from './lifecycle.ts';
import type { Origins } from './origins.ts';
import { specOf } from './providers.ts';
import { withoutSetup } from './setup/footprint.ts';
import type { Storage } from './storage.ts';
import type { Trees } from './trees.ts';
import type { Unpacking, Unpacks } from './unpacks.ts';
import type { Visits } from './visits.ts';

const VIRTUAL_ARCHIVE_LIMITS = { bytes: VIRTUAL_LIMITS.maxBytes, entries: VIRTUAL_LIMITS.maxEntries };

export interface SnapshotsOptions {
  store: Store;
  trees: Trees;
  captures: Captures;
  lifecycle: Lifecycle;
  visits: Visits;
  unpacks: Unpacks;
  origins: Origins;
  storage: Storage;
}

export interface Target {
  tenant: string;
  workspace: string;
  signal: AbortSignal;
}

/** All of a workspace's files at once. Everything here goes through a tree, and so is the same on every provider. */
export class Snapshots {
  readonly #options: SnapshotsOptions;

  constructor(options: SnapshotsOptions) {
    this.#options = options;
  }

  async take(target: Target, name: string | undefined): Promise<Snapshot> {
    const { store, trees, lifecycle } = this.#options;
    const { owner } = await lifecycle.get(target.tenant, target.workspace);
    const { tree } = await this.capture(target, 'copy');
    const { size: bytes, count: entries } = await trees.of(target.tenant).folder(tree);
    const snapshot = {
      id: newId('snap'),
      name: name ?? null,
      owner,
      workspaceId: target.workspace,
      tree,
      bytes,
      entries,
      createdAt: clock.now(),
    };
    await store.forTenant(target.tenant).snapshots.insert(snapshot);
    return snapshot;
  }

  async delete(tenant: string, id: string): Promise<void> {
    if (!(await this.#options.store.forTenant(tenant).snapshots.delete(id))) throw snapshotNotFound();
    this.#options.storage.freed(tenant);
  }

  async restore(target: Target, id: string): Promise<void> {
    const { lifecycle, origins } = this.#options;
    const row = await lifecycle.get(target.tenant, target.workspace);
    const storedAt = clock.now();
    const { tree } = await origins.snapshot(target.tenant, id);
    const restore = () => this.#unpack(target, { tree, replace: true }, storedAt);
    await restore().catch(async (error: unknown) => {
      // The lost files were to be replaced anyway.
      if (!isErrorOf(error, 'sandbox_gone')) throw error;
      await lifecycle.revive(row, tree);
      await restore();
    });
  }

  /** The whole archive is read and checked before the workspace is touched. */
  async importArchive(target: Target, archive: AsyncIterable<Uint8Array>, replace: boolean, bytes = 0): Promise<void> {
    const { lifecycle, trees, storage } = this.#options;
    const { provider } = await lifecycle.get(target.tenant, target.workspace);
    await storage.checkRoom(target.tenant, { bytes });
    const limits = provider === 'virtual' ? VIRTUAL_ARCHIVE_LIMITS : ARCHIVE_LIMITS;
    const { importArchive } = await import('../../store/trees/archive/import.ts');
    const storedAt = clock.now();
    const tree = await trees.write(target.tenant, (staged) => importArchive(staged, archive, limits, target.signal));
    await this.#unpack(target, { tree, replace }, storedAt);
  }

  async *exportArchive(target: Target, folder: string): AsyncGenerator<Uint8Array> {
    const trees = this.#options.trees.of(target.tenant);
    const captured = await this.capture(target);
    const path = workspacePath(captured.root, folder);
    let { tree } = captured;
    for (const name of path.split('/').filter(Boolean)) {
      const entry = (await trees.listing(tree)).get(name);
      if (entry?.kind !== 'folder') throw entry ? notAFolder(path) : fileNotFound(path);
      tree = entry.hash;
    }
    const { exportArchive } = await import('../../store/trees/archive/export.ts');
    yield* exportArchive(trees, tree);
  }

  async *diff(target: Target, since: string | undefined): AsyncGenerator<Uint8Array> {
    const { lifecycle, origins, trees } = this.#options;
    await lifecycle.get(target.tenant, target.workspace);
    const given = since === undefined ? undefined : await origins.snapshot(target.tenant, since);
    const { tree, row } = await this.capture(target);
    const { diffTrees } = await import('./diff/diff-trees.ts');
    const { tenant, signal } = target;
    if (given || !specOf(row).setup) return yield* diffTrees(trees.of(tenant), given?.tree ?? row.base, tree, signal);
    // Installs, builds and dev servers go on writing to what git ignores.
    const work = await withoutSetup(trees, row, tree, signal);
    yield* diffTrees(trees.of(tenant), row.base, work, signal, { skipsIgnored: true });
  }

  /** Stores the files as they are now. `root` is their folder, as commands see it. */
  async capture(
    { tenant, workspace, signal }: Target,
    purpose: CapturePurpose = 'read',
  ): Promise<{ tree: string; root: string; row: WorkspaceRow }> {
    const { visits, unpacks, storage } = this.#options;
    using visit = await visits.open(tenant, workspace, { signal });
    if (purpose === 'copy') await storage.checkRoom(tenant, { bytes: 1 });
    const tree = await unpacks.apart(visit.row, signal, () => visit.capture(signal, purpose));
    return { tree, root: visit.sandbox.root, row: visit.row };
  }

  /** As `capture`, whatever the tenant may do just now. A sandbox that slept sleeps again afterwards. */
  async captureForOperator(seen: WorkspaceRow, signal: AbortSignal): Promise<string> {
    const { lifecycle, captures, unpacks, visits } = this.#options;
    if (seen.setup_due) return seen.captured ?? seen.base;
    const { row, sandbox } = await lifecycle.connect(seen, signal);
    try {
      await unpacks.settle({ row, sandbox }, signal);
      return await unpacks.apart(row, signal, () => captures.take(row, sandbox, signal));
    } finally {
      const stillWanted = (now: WorkspaceRow) => now.sleep_at === row.sleep_at && !visits.isVisited(now);
      if (seen.state === 'asleep') await lifecycle.sleep(row, { stillWanted, urgent: true });
    }
  }

  /** No blob of the tree has been garbage since before `storedAt`. */
  async #unpack({ tenant, workspace, signal }: Target, given: Unpacking, storedAt: number): Promise<void> {
    const { visits, unpacks, trees, captures } = this.#options;
    using visit = await visits.open(tenant, workspace, { takeTurn: true, signal });
    const tree = given.replace
      ? given.tree
      : await trees.write(tenant, (staged) => fitOver(visit.sandbox, staged, given.tree));
    const unpacking = { ...given, tree };
    if (!visit.row.transactional) {
      await unpacks.run(visit, unpacking, signal);
      return captures.noteUnpacked(visit.row, unpacking, storedAt);
    }
    await visit.sandbox.unpack(trees.of(tenant), { ...unpacking, signal });
    await visit.commit();
  }
}
