import type { Blobs } from '../../store/blob-store.ts';
import type { Store } from '../../store/store.ts';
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
    { unlimited = false } = {},
  ): Promise<Result> {
    const stored = this.#store.forTenant(tenant)[unlimited ? 'unlimitedBlobs' : 'blobs'];
    const staged = new StagedBlobs(stored);
    const result = await work(new TreeStore(staged, this.#listings.of(tenant)));
    await stored.put(await staged.finish());
    return result;
  }

  async shrinks(tenant: string, { from, to, blobs }: TreeMove): Promise<boolean> {
    const { result } = await this.stage(tenant, (trees) => Promise.all([trees.folder(from), trees.folder(to)]), blobs);
    const [before, after] = result;
    return after.size < before.size || (after.size === before.size && after.count < before.count);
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
}
