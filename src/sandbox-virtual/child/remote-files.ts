import { costOf, type Blobs, type BlobStore } from '../../store/blob-store.ts';
import { StagedBlobs } from '../../store/trees/staged-blobs.ts';
import { ListingCaches, TreeStore } from '../../store/trees/tree-store.ts';
import type { FromChild } from '../jobs/messages.ts';
import { BlobCache, CACHED_BY_A_SEARCH } from './blob-cache.ts';

const HASHES_AT_ONCE = 256;

// A child serves one tenant, whose jobs share these.
const cachedBlobs = new BlobCache();
const cachedListings = new ListingCaches().of('');

/** One call of `get` that the cache could not answer. */
interface Request {
  blobs: (Buffer | undefined)[];
  missing: number;
  resolve(blobs: Buffer[]): void;
}

/** The child's side of one job's files. */
export class RemoteFiles implements BlobStore {
  readonly store: TreeStore;
  readonly #staged = new StagedBlobs(this);
  readonly #send: (message: FromChild) => void;
  readonly #opened = new Set<string>();
  readonly #unreported: string[] = [];
  /** The blobs that are being waited for, oldest first, each with the places that it is to fill. */
  readonly #wanted = new Map<string, [request: Request, index: number][]>();
  #cacheRoom: number;

  constructor(send: (message: FromChild) => void, job: 'exec' | 'grep') {
    this.#send = send;
    this.#cacheRoom = job === 'grep' ? CACHED_BY_A_SEARCH : Infinity;
    this.store = new TreeStore(this.#staged, {
      get: (hash) => {
        if (!this.#opened.has(hash)) this.#unreported.push(hash);
        this.#opened.add(hash);
        return cachedListings.get(hash);
      },
      set: (hash, listing) => cachedListings.set(hash, listing),
    });
  }

  get(hashes: readonly string[]): Promise<Buffer[]> {
    return new Promise((resolve) => {
      const request: Request = { blobs: hashes.map((hash) => cachedBlobs.get(hash)), missing: 0, resolve };
      request.blobs.forEach((blob, index) => {
        if (blob) this.#cacheRoom -= costOf(blob);
        else this.#want(hashes[index]!, request, index);
      });
      if (request.missing === 0) resolve(request.blobs as Buffer[]);
    });
  }

  async put(blobs: Blobs): Promise<void> {
    this.#send({ kind: 'put', blobs: remember(blobs) });
  }

  receive(blobs: Buffer[]): void {
    const hashes = this.#wanted.keys().take(blobs.length).toArray();
    if (this.#cacheRoom > 0) cachedBlobs.add(hashes, blobs);
    hashes.forEach((hash, at) => {
      this.#cacheRoom -= costOf(blobs[at]!);
      for (const [request, index] of this.#wanted.get(hash)!) {
        request.blobs[index] = blobs[at];
        if (--request.missing === 0) request.resolve(request.blobs as Buffer[]);
      }
      this.#wanted.delete(hash);
    });
    if (this.#wanted.size > 0) this.#ask();
  }

  /** What the server has yet to hear when the job ends. */
  rest(): { opened: string[]; blobs: Buffer[] } {
    return { opened: this.#unreported.splice(0), blobs: remember(this.#staged.pending()) };
  }

  #want(hash: string, request: Request, index: number): void {
    // One question at a time, for all that has been asked for by then.
    if (this.#wanted.size === 0) process.nextTick(() => this.#ask());
    request.missing++;
    if (!this.#wanted.get(hash)?.push([request, index])) this.#wanted.set(hash, [[request, index]]);
  }

  #ask(): void {
    const hashes = this.#wanted.keys().take(HASHES_AT_ONCE).toArray();
    this.#send({ kind: 'get', opened: this.#unreported.splice(0), hashes });
  }
}

function remember(blobs: Blobs): Buffer[] {
  const contents = [...blobs.values()];
  cachedBlobs.add([...blobs.keys()], contents);
  return contents;
}
