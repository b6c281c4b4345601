import { costOf, MAX_BLOB_BYTES, type Blobs, type BlobStore } from '../../store/blob-store.ts';
import { reachableBlobs } from '../../store/trees/reachable.ts';
import { TreeStore } from '../../store/trees/tree-store.ts';

/** Passes on, in batches, the blobs that an earlier tree lacks. The server stores one batch while the next is read. */
export class NewBlobs implements BlobStore {
  readonly #store: BlobStore;
  readonly #earlier: TreeStore;
  readonly #previous: string;
  #stored: Set<string> | undefined;
  #batch: Blobs = new Map();
  #bytes = 0;
  #sending: Promise<void> | undefined;

  constructor(store: BlobStore, previous: string) {
    this.#store = store;
    this.#earlier = new TreeStore(store);
    this.#previous = previous;
  }

  /** The blobs of the earlier tree. Finding them takes a request for each of its folders. */
  async stored(): Promise<ReadonlySet<string>> {
    return (this.#stored ??= await reachableBlobs(this.#earlier, [this.#previous]));
  }

  get(hashes: readonly string[]): Promise<Buffer[]> {
    return this.#store.get(hashes);
  }

  async put(blobs: Blobs): Promise<void> {
    for (const [hash, bytes] of blobs) {
      if (this.#stored?.has(hash)) continue;
      this.#batch.set(hash, bytes);
      this.#bytes += costOf(bytes);
    }
    if (this.#bytes < MAX_BLOB_BYTES) return;
    // For less than a batch, storing a blob again costs less than finding out.
    if (this.#stored === undefined) for (const hash of await this.stored()) this.#batch.delete(hash);
    await this.#send();
  }

  /** Resolves once no request is open. */
  async flush(): Promise<void> {
    await this.#send();
    await this.#sending;
  }

  async #send(): Promise<void> {
    const batch = this.#batch;
    this.#batch = new Map();
    this.#bytes = 0;
    const earlier = this.#sending;
    if (batch.size > 0) this.#sending = this.#store.put(batch);
    await earlier;
  }
}
