import { LRUCache } from 'lru-cache';
import { BLOB_OVERHEAD_BYTES } from '../../store/blob-store.ts';

const CACHE_BYTES = 96 * 1024 * 1024;
/** A search that went on caching would push out the start of a large tree, where the next one begins. */
export const CACHED_BY_A_SEARCH = 0.85 * CACHE_BYTES;

/** Blobs that came together. They are views of one message, so only dropping them all frees any memory. */
interface Parcel {
  hashes: readonly string[];
  blobs: readonly Buffer[];
}

function sizeOf({ blobs }: Parcel): number {
  let size = blobs.length * BLOB_OVERHEAD_BYTES;
  for (const memory of new Set(blobs.map((blob) => blob.buffer))) size += memory.byteLength;
  return size;
}

/** The blobs that a child has at hand. */
export class BlobCache {
  readonly #places = new Map<string, { parcel: Parcel; blob: Buffer }>();
  readonly #parcels: LRUCache<Parcel, Parcel>;

  constructor(maxSize = CACHE_BYTES) {
    this.#parcels = new LRUCache({
      maxSize,
      sizeCalculation: sizeOf,
      dispose: (parcel) => {
        for (const hash of parcel.hashes) if (this.#places.get(hash)?.parcel === parcel) this.#places.delete(hash);
      },
    });
  }

  get(hash: string): Buffer | undefined {
    const place = this.#places.get(hash);
    if (place) this.#parcels.get(place.parcel);
    return place?.blob;
  }

  add(hashes: readonly string[], blobs: readonly Buffer[]): void {
    const parcel = { hashes, blobs };
    if (blobs.length === 0 || !this.#parcels.set(parcel, parcel).has(parcel)) return;
    blobs.forEach((blob, at) => this.#places.set(hashes[at]!, { parcel, blob }));
  }
}
