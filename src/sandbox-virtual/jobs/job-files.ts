import { Pacer } from '../../platform/pacer.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { costOf, hashOf, MAX_BLOB_BYTES, type BlobStore } from '../../store/blob-store.ts';
import { chunksOf, inBatches, isChunked, type Content } from '../../store/trees/content.ts';
import type { Listing } from '../../store/trees/format.ts';
import { StagedBlobs } from '../../store/trees/staged-blobs.ts';
import { TreeStore, type ListingCache } from '../../store/trees/tree-store.ts';
import { verifyTree } from '../../store/trees/verify.ts';
import { BUILT_IN } from '../layout.ts';
import type { VirtualLimits } from '../limits.ts';

const ENTRIES_BETWEEN_PAUSES = 5000;
/** About what an entry takes in its folder's blob. */
const ENTRY_BYTES = 100;

/**
 * The server's side of the files of one job in a child. It hands out only blobs that the job's tree names or that the
 * job made. The child says which folders it opened on the way to a blob, so no more of the tree is loaded than that.
 */
export class JobFiles {
  readonly root: string;
  readonly #staged: StagedBlobs;
  readonly #store: TreeStore;
  readonly #maxWritten: number;
  /** The folders that are known to be in the tree, each with a guess at the size of its blob. */
  readonly #folders = new Map<string, number>();
  readonly #opened = new Set<string>();
  /** The sizes of the other blobs that the job may have. */
  readonly #sizes = new Map<string, number>();
  readonly #largeFiles: Content[] = [];
  #written = 0;

  constructor(root: string, blobs: BlobStore, listings: ListingCache, limits: Pick<VirtualLimits, 'maxBytes'>) {
    this.root = root;
    this.#staged = new StagedBlobs(blobs);
    this.#store = new TreeStore(this.#staged, listings);
    this.#maxWritten = 2 * limits.maxBytes;
    this.#folders.set(root, 0);
  }

  /** Takes each folder after the one that holds it, and passes over those that are not in the tree. */
  async open(folders: readonly string[]): Promise<void> {
    const pacer = new Pacer();
    let known: string[] = [];
    const openKnown = async (): Promise<void> => {
      for (const batch of inBatches(known, (folder) => this.#folders.get(folder)!)) {
        if (pacer.due) await pacer.pause();
        for (const listing of await this.#store.listings(batch)) await this.#allowEntries(listing, pacer);
      }
      known = [];
    };
    for (const folder of folders) {
      if (!this.#folders.has(folder) && known.length > 0) await openKnown();
      if (!this.#folders.has(folder) || this.#opened.has(folder)) continue;
      this.#opened.add(folder);
      known.push(folder);
    }
    await openKnown();
  }

  /** The first few megabytes of the blobs asked for. */
  async get(hashes: readonly string[]): Promise<Buffer[]> {
    const sizeOf = (hash: string) => this.#sizes.get(hash) ?? this.#folders.get(hash);
    for (const hash of hashes) {
      while (sizeOf(hash) === undefined && this.#largeFiles.length > 0)
        await this.#allowChunks(this.#largeFiles.pop()!);
      if (sizeOf(hash) === undefined) throw new Error(`A child asked for ${hash}, which is not in its workspace.`);
    }
    const [batch = []] = inBatches(hashes, (hash) => sizeOf(hash)!);
    return this.#store.blobs(batch);
  }

  async put(blobs: readonly Buffer[]): Promise<void> {
    const hashed = new Map(blobs.map((bytes) => [hashOf(bytes), bytes]));
    for (const [hash, bytes] of hashed) {
      if (!this.#sizes.has(hash)) this.#written += costOf(bytes);
      this.#sizes.set(hash, bytes.length);
    }
    // What a command writes and overwrites is stored too, until it is collected.
    if (this.#written > this.#maxWritten) {
      throw new BulkheadError(
        'too_large',
        `A command can write at most ${this.#maxWritten} bytes, so nothing was changed.`,
      );
    }
    await this.#staged.put(hashed);
  }

  /** Checks the tree that the job made, and passes its blobs on. */
  async accept(tree: string): Promise<void> {
    await verifyTree(this.#store, tree, this.root, this.#sizes);
    const top = await this.#store.listing(tree);
    if ([...BUILT_IN.get('')!.keys()].some((name) => (top.get(name)?.kind ?? 'folder') !== 'folder')) {
      throw new Error('A child replaced a built-in folder.');
    }
    await this.#staged.flush();
  }

  async #allowEntries(listing: Listing, pacer: Pacer): Promise<void> {
    let count = 0;
    for (const entry of listing.values()) {
      if (++count % ENTRIES_BETWEEN_PAUSES === 0) await pacer.pause();
      if (entry.kind === 'folder') this.#folders.set(entry.hash, entry.count * ENTRY_BYTES);
      else if (entry.kind === 'file' && isChunked(entry)) this.#largeFiles.push(entry);
      else if (entry.kind === 'file') this.#sizes.set(entry.hash, entry.size);
    }
  }

  async #allowChunks(file: Content): Promise<void> {
    const chunks = await chunksOf(this.#store, file);
    this.#sizes.set(file.hash, (chunks.length * file.hash.length) / 2);
    chunks.forEach((hash, at) => this.#sizes.set(hash, Math.min(MAX_BLOB_BYTES, file.size - at * MAX_BLOB_BYTES)));
  }
}
