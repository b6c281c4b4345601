import type { Blobs, BlobStore } from '../../store/blob-store.ts';
import type { Store } from '../../store/store.ts';
import { compare } from '../../store/trees/compare.ts';
import { reachableBlobs } from '../../store/trees/reachable.ts';
import { StagedBlobs } from '../../store/trees/staged-blobs.ts';
import { TreeStore, type ListingCaches } from '../../store/trees/tree-store.ts';
import type { TreeMove } from '../../store/workspaces.ts';

/** Each tenant's trees. */
export class Trees {
  readonly #store: Store;
  readonly #listings: ListingCaches;

  constructor(store: Store, listings: ListingCaches) {
    this.#store = store;
    this.#listings = listings;
  }

  of(tenant: string): TreeStore {
    return new TreeStore(this.#store.forTenant(tenant).blobs, this.#listings.of(tenant));
  }

  /** Stores what `work` puts in a few large writes, which are done when this resolves. */
  async write<Result>(
    tenant: string,
    work: (trees: TreeStore) => Promise<Result>,
    { mayOverdraw = false, through = (blobs: BlobStore): BlobStore => blobs } = {},
  ): Promise<Result> {
    const stored = this.#blobsOf(tenant, mayOverdraw);
    const staged = new StagedBlobs(stored);
    const result = await work(new TreeStore(through(staged), this.#listings.of(tenant)));
    await stored.put(await staged.finish());
    return result;
  }

  /** Asks the database itself, past the caches, which outlast its restore from a backup. */
  async hasRoot(tenant: string, tree: string): Promise<boolean> {
    const [next] = await this.#store.forTenant(tenant).garbage.blobsAfter(tree.slice(0, -1), 1);
    return next?.hash === tree;
  }

  /** For a tree that is about to be named, and whose blobs may have stopped counting as stored. */
  async keep(tenant: string, tree: string, { mayOverdraw = false } = {}): Promise<void> {
    const blobs = await reachableBlobs(this.of(tenant), [tree]);
    await this.#blobsOf(tenant, mayOverdraw).keep?.([...blobs]);
  }

  /** Whether it only removes or empties files. A smaller tree is not enough: what it replaces may be shared, and so stay. */
  async shrinks(tenant: string, { from, to, blobs }: TreeMove): Promise<boolean> {
    async function onlyRemoves(trees: TreeStore): Promise<boolean> {
      for await (const { before, after } of compare(trees, from, to)) {
        const isEmptied = before?.kind === 'file' && before.size > 0 && after?.kind === 'file' && after.size === 0;
        if (after && !isEmptied) return false;
      }
      return true;
    }
    return (await this.stage(tenant, onlyRemoves, blobs)).result;
  }

  /** Leaves the last few megabytes that `work` puts for the caller to commit. */
  async stage<Result>(
    tenant: string,
    work: (trees: TreeStore) => Promise<Result>,
    blobs: Blobs = new Map(),
  ): Promise<{ result: Result; blobs: Blobs }> {
    const staged = new StagedBlobs(this.#store.forTenant(tenant).blobs);
    await staged.put(blobs);
    const result = await work(new TreeStore(staged, this.#listings.of(tenant)));
    return { result, blobs: await staged.finish() };
  }

  #blobsOf(tenant: string, mayOverdraw: boolean): BlobStore {
    return this.#store.forTenant(tenant)[mayOverdraw ? 'overdrawnBlobs' : 'blobs'];
  }
}
