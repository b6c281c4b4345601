import { LRUCache } from 'lru-cache';
import { sketchOf } from '../../connectors/search/trigrams.ts';
import { BLOB_OVERHEAD_BYTES } from '../../store/blob-store.ts';
import type { IndexedFile, SearchIndex } from '../tree-source.ts';

/** Enough for about 250 MB of text. */
const MAX_BYTES = 64 * 1024 * 1024;

/** The sketches of the files that searches have read. */
export class Sketches implements SearchIndex {
  readonly #files = new LRUCache<string, IndexedFile>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ sketch }) => (sketch?.length ?? 0) + BLOB_OVERHEAD_BYTES,
    // Folders' entries may still hold the file.
    dispose: (file) => (file.sketch = undefined),
  });
  readonly #waiting = new Map<string, Buffer>();

  get(hash: string): IndexedFile | undefined {
    return this.#files.get(hash);
  }

  add(hash: string, content: Buffer): void {
    if (!this.#files.has(hash)) this.#waiting.set(hash, content);
  }

  /** Sketches what has been added. For a moment when that keeps nobody waiting. */
  catchUp(): void {
    for (const [hash, content] of this.#waiting) this.#files.set(hash, { sketch: sketchOf(content) });
    this.#waiting.clear();
  }
}
