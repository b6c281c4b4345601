import { mkdir, mkdtemp, readdir, rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { InstanceRef, ReadyCopies } from '../../connectors/connector.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import { ignoring } from '../files/errors.ts';
import { flushFolder } from '../files/folder.ts';
import { removeTree } from '../files/remove.ts';
import type { Registry } from '../registry.ts';
import type { Workers } from '../worker/workers.ts';
import { STAT_CACHE } from './stat-cache.ts';

const MAX_COPIES = { inAll: 16, ofTenant: 4 };
const MAX_BYTES = 2 * 1024 ** 3;
const KEPT_MS = 86_400_000;
const DRAFT = 'draft-';

/**
 * Trees that are laid out ahead of the workspace that will want them, as `FOLDER/TENANT/TREE/files`. Thousands of files
 * then arrive with one rename, and no two workspaces share one, as they would through hard links. Each step is a rename,
 * so servers can share the folder.
 */
export class HostCopies implements ReadyCopies {
  readonly #registry: Registry;
  readonly #workers: Workers;
  /** By the path that each will have. */
  readonly #preparing = new Map<string, { tenant: string; cancel: AbortController; done: Promise<unknown> }>();

  constructor(registry: Registry, workers: Workers) {
    this.#registry = registry;
    this.#workers = workers;
  }

  async prepare(tenant: string, tree: string, trees: TreeStore, closing: AbortSignal): Promise<void> {
    const path = this.#pathOf(tenant, tree);
    if (this.#preparing.has(path)) return;
    const cancel = new AbortController();
    const signal = AbortSignal.any([cancel.signal, closing]);
    const work = this.#layOut(tenant, tree, trees, signal).finally(() => this.#preparing.delete(path));
    this.#preparing.set(path, { tenant, cancel, done: work.catch(() => {}) });
    await work.catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error)));
    await this.prune();
  }

  async moveInto(instance: InstanceRef, tree: string): Promise<boolean> {
    const path = this.#pathOf(instance.tenant, tree);
    // One that is on its way is further along than a new one would be.
    await this.#preparing.get(path)?.done;
    const folders = await this.#registry.find(instance);
    const taken = folders && (await take(path));
    if (!taken) return false;
    try {
      const files = join(taken, 'files');
      for (const name of await readdir(files)) await rename(join(files, name), join(folders.workspace, name));
      await flushFolder(folders.workspace);
      await rename(join(taken, STAT_CACHE), join(folders.scratch, STAT_CACHE)).catch(ignoring('ENOENT'));
      return true;
    } catch {
      // As for a read-only folder, which only root can move. The caller unpacks the tree over what has arrived.
      return false;
    } finally {
      await removeTree(taken);
    }
  }

  async drop(tenant: string, tree?: string): Promise<void> {
    const path = this.#pathOf(tenant, tree ?? '');
    const affected = [...this.#preparing].filter(([other, own]) => (tree ? other === path : own.tenant === tenant));
    for (const [, { cancel }] of affected) cancel.abort();
    await Promise.all(affected.map(([, { done }]) => done));
    await (tree ? discard(path) : removeTree(path));
  }

  /** Keeps the newest. What a crash left half made goes once it is old. */
  async prune(): Promise<void> {
    const found = [];
    for (const tenant of await namesIn(this.#registry.folderFor('copies'))) {
      for (const name of await namesIn(this.#pathOf(tenant, ''))) {
        const path = this.#pathOf(tenant, name);
        const madeAt = (await stat(path).catch(ignoring('ENOENT')))?.mtimeMs ?? 0;
        if (madeAt < Date.now() - KEPT_MS) await discard(path);
        else if (!name.startsWith(DRAFT)) found.push({ tenant, path, madeAt });
      }
    }
    const kept: typeof found = [];
    for (const copy of found.sort((a, b) => b.madeAt - a.madeAt)) {
      const ofTenant = kept.filter(({ tenant }) => tenant === copy.tenant);
      if (kept.length < MAX_COPIES.inAll && ofTenant.length < MAX_COPIES.ofTenant) kept.push(copy);
      else await discard(copy.path);
    }
  }

  async #layOut(tenant: string, tree: string, trees: TreeStore, signal: AbortSignal): Promise<void> {
    const path = this.#pathOf(tenant, tree);
    if ((await trees.folder(tree)).size > MAX_BYTES || (await stat(path).catch(ignoring('ENOENT')))) return;
    await mkdir(this.#pathOf(tenant, ''), { recursive: true, mode: 0o700 });
    const draft = await mkdtemp(this.#pathOf(tenant, DRAFT));
    try {
      const files = join(draft, 'files');
      await mkdir(files, 0o700);
      const workspace = { hostPath: files, root: files, scratch: draft, owner: this.#registry.owner };
      await this.#workers.run('unpack', { tree, replace: false }, { tenant, workspace, signal, trees });
      await rename(draft, path).catch(ignoring('ENOTEMPTY', 'EEXIST'));
    } finally {
      await removeTree(draft);
    }
  }

  #pathOf(tenant: string, name: string): string {
    return join(this.#registry.folderFor('copies'), tenant, name);
  }
}

const namesIn = async (folder: string): Promise<string[]> => (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];

/** Gives a copy a name that nobody else knows. Undefined if another has taken it. */
async function take(path: string): Promise<string | undefined> {
  const taken = join(path, '..', DRAFT + crypto.randomUUID());
  return rename(path, taken).then(() => taken, ignoring('ENOENT'));
}

async function discard(path: string): Promise<void> {
  const taken = await take(path);
  if (taken) await removeTree(taken);
}
