import { hashOf, type BlobStore } from '../blob-store.ts';
import { HashCache } from '../hash-cache.ts';
import {
  decodeListing,
  EMPTY_HASH,
  encodeListing,
  FOLDER_MODE,
  totalsOf,
  type Entry,
  type Listing,
  type StoredFolder,
} from './format.ts';

const CACHED_ENTRIES = 250_000;
const NO_BYTES = Buffer.alloc(0);
const NO_ENTRIES: Listing = new Map();

export interface ListingCache {
  get(hash: string): Listing | undefined;
  set(hash: string, listing: Listing): unknown;
}

/** The parsed folders of all tenants. */
export class ListingCaches extends HashCache<Listing> {
  constructor() {
    super(CACHED_ENTRIES, (listing) => listing.size + 1);
  }

  of(tenant: string): ListingCache {
    return { get: (hash) => this.get(tenant, hash), set: (hash, listing) => this.set(tenant, hash, listing) };
  }
}

/** One tenant's blobs, read and written as parts of trees. Without a cache, it keeps every folder that it meets. */
export class TreeStore {
  readonly #blobs: BlobStore;
  readonly #listings: ListingCache;

  constructor(blobs: BlobStore, listings: ListingCache = new Map()) {
    this.#blobs = blobs;
    this.#listings = listings;
  }

  async blobs(hashes: readonly string[]): Promise<Buffer[]> {
    const wanted = hashes.filter((hash) => hash !== EMPTY_HASH);
    const found = wanted.length > 0 ? await this.#blobs.get(wanted) : [];
    let next = 0;
    return hashes.map((hash) => (hash === EMPTY_HASH ? NO_BYTES : found[next++]!));
  }

  async blob(hash: string): Promise<Buffer> {
    return (await this.blobs([hash]))[0]!;
  }

  async putBlob(bytes: Buffer): Promise<string> {
    if (bytes.length === 0) return EMPTY_HASH;
    const hash = hashOf(bytes);
    await this.#blobs.put(new Map([[hash, bytes]]));
    return hash;
  }

  /** Answers without a promise if the folder is cached. */
  listing(hash: string): Listing | Promise<Listing> {
    if (hash === EMPTY_HASH) return NO_ENTRIES;
    return this.#listings.get(hash) ?? this.blob(hash).then((bytes) => this.#decode(hash, bytes));
  }

  /** Several folders, with one request for those that are not cached. */
  async listings(hashes: readonly string[]): Promise<Listing[]> {
    const cached = hashes.map((hash) => this.#listings.get(hash));
    const blobs = await this.blobs(hashes.filter((_, at) => !cached[at]));
    let next = 0;
    return hashes.map((hash, at) => cached[at] ?? this.#decode(hash, blobs[next++]!));
  }

  /** What lies in an entry: nothing, unless it is a folder. */
  listingOf(entry: Entry | undefined): Listing | Promise<Listing> {
    return entry?.kind === 'folder' ? this.listing(entry.hash) : NO_ENTRIES;
  }

  /** The entry that puts a tree into another one. */
  async folder(hash: string): Promise<StoredFolder> {
    return { kind: 'folder', mode: FOLDER_MODE, hash, ...totalsOf(await this.listing(hash)) };
  }

  async putFolder(listing: Listing, mode = FOLDER_MODE): Promise<StoredFolder> {
    return { kind: 'folder', mode, hash: await this.putBlob(encodeListing(listing)), ...totalsOf(listing) };
  }

  #decode(hash: string, bytes: Buffer): Listing {
    const listing = decodeListing(bytes);
    this.#listings.set(hash, listing);
    return listing;
  }
}
