import { costOf, type Blobs, type BlobStore } from '../blob-store.ts';

export const MAX_STAGED_BYTES = 4 * 1024 * 1024;

/**
 * Holds new blobs in memory, so that a small change can be committed in one write together with its root, or dropped.
 * Past a few megabytes they spill into the store, where those that no root comes to name are garbage.
 */
export class StagedBlobs implements BlobStore {
  readonly #store: BlobStore;
  readonly #staged: Blobs = new Map();
  readonly #spilled: string[] = [];
  #bytes = 0;

  constructor(store: BlobStore) {
    this.#store = store;
  }

  /** The blobs that have not reached the store. */
  pending(): Blobs {
    return new Map(this.#staged);
  }

  /** Call when the root is about to be named. Resolves with the blobs to commit together with it. */
  async finish(): Promise<Blobs> {
    if (this.#spilled.length > 0) await this.#store.keep?.(this.#spilled.splice(0));
    return this.pending();
  }

  async get(hashes: readonly string[]): Promise<Buffer[]> {
    const staged = hashes.map((hash) => this.#staged.get(hash));
    const missing = hashes.filter((_, index) => !staged[index]);
    const stored = missing.length > 0 ? await this.#store.get(missing) : [];
    let next = 0;
    return staged.map((bytes) => bytes ?? stored[next++]!);
  }

  async put(blobs: Blobs): Promise<void> {
    for (const [hash, bytes] of blobs) {
      if (!this.#staged.has(hash)) this.#bytes += costOf(bytes);
      this.#staged.set(hash, bytes);
    }
    if (this.#bytes > MAX_STAGED_BYTES) await this.flush();
  }

  async flush(): Promise<void> {
    const batch = this.pending();
    if (batch.size > 0) await this.#store.put(batch);
    for (const [hash, bytes] of batch) {
      this.#spilled.push(hash);
      if (this.#staged.delete(hash)) this.#bytes -= costOf(bytes);
    }
  }
}
