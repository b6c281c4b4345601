import { LRUCache } from 'lru-cache';
import { sketchOf } from '../../connectors/search/trigrams.ts';
import { BLOB_OVERHEAD_BYTES, costOf } from '../../store/blob-store.ts';
import type { IndexedFile, SearchIndex } from '../tree-source.ts';
import { CACHED_BY_A_SEARCH } from './blob-cache.ts';

/** Enough for about 250 MB of text. */
const MAX_BYTES = 64 * 1024 * 1024;
/** Takes about half a millisecond, for which the next job may have to wait. */
const BYTES_AT_ONCE = 256 * 1024;

/** Sketches the files that searches have read, once nobody is waiting for a search. */
export class Sketches implements SearchIndex {
  readonly #files = new LRUCache<string, IndexedFile>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ sketch }) => (sketch?.length ?? 0) + BLOB_OVERHEAD_BYTES,
    // Folders' entries may still hold the file.
    dispose: (file) => (file.sketch = undefined),
  });
  readonly #waiting = new Map<string, Buffer>();
  #waitingBytes = 0;
  #searches = 0;
  #nextTurn: NodeJS.Immediate | undefined;

  get(hash: string): IndexedFile | undefined {
    return this.#files.get(hash);
  }

  add(hash: string, content: Buffer): void {
    if (this.#waiting.has(hash) || this.#files.has(hash)) return;
    // To wait is free only for what the cache keeps anyway.
    if (this.#waitingBytes > CACHED_BY_A_SEARCH) return this.#sketch(hash, content);
    this.#waiting.set(hash, content);
    this.#waitingBytes += costOf(content);
  }

  /** Runs a search, and afterwards sketches what it has added. */
  async during<Result>(search: () => Promise<Result>): Promise<Result> {
    this.#searches++;
    clearImmediate(this.#nextTurn);
    try {
      return await search();
    } finally {
      if (--this.#searches === 0) this.#catchUp();
    }
  }

  #catchUp(): void {
    if (this.#waiting.size === 0) return;
    this.#nextTurn = setImmediate(() => {
      const goal = this.#waitingBytes - BYTES_AT_ONCE;
      for (const [hash, content] of this.#waiting) {
        this.#sketch(hash, content);
        this.#waiting.delete(hash);
        if ((this.#waitingBytes -= costOf(content)) <= goal) break;
      }
      this.#catchUp();
    });
  }

  #sketch(hash: string, content: Buffer): void {
    this.#files.set(hash, { sketch: sketchOf(content) });
  }
}
