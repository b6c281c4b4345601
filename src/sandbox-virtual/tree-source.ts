import { fileNotFound } from '../connectors/file-errors.ts';
import type { FileContent, FileSource, SourceEntry } from '../connectors/search/source.ts';
import { inBatches, isChunked } from '../store/trees/content.ts';
import type { StoredFolder } from '../store/trees/format.ts';
import type { TreeNode, WorkingTree } from '../store/trees/working-tree.ts';
import { locateInWorkspace } from './locate.ts';

/** A walk is likely to go through all of a folder with no more entries than this, and loses little if it does not. */
const ENTRIES_LOADED_AHEAD = 4096;

export interface IndexedFile {
  sketch: Uint8Array | undefined;
}

/** What is known of the files that searches have read, by their hashes. */
export interface SearchIndex {
  get(hash: string): IndexedFile | undefined;
  add(hash: string, content: Buffer): void;
}

interface TreeEntry extends SourceEntry {
  blob: string | undefined;
  /** Saves each later search a look-up for each file. */
  indexed: IndexedFile | undefined;
}

/** A stored folder never changes, so its entries are kept for as long as its listing is. */
const entriesOfListing = new WeakMap<object, TreeEntry[]>();

/** A workspace as glob and grep read it. Good for one search. */
export class TreeSource implements FileSource {
  readonly #tree: WorkingTree;
  readonly #index: SearchIndex | undefined;
  /** The folders listed so far, which saves a walk from the top for each path. */
  readonly #listed = new Map<string, ReadonlyMap<string, TreeNode>>();
  readonly #loaded = new Set<string>();

  constructor(tree: WorkingTree, index?: SearchIndex) {
    this.#tree = tree;
    this.#index = index;
  }

  async stat(path: string): Promise<TreeNode> {
    const node = this.#seen(path) ?? (await locateInWorkspace(this.#tree, path)).node;
    if (!node) throw fileNotFound(path);
    return node;
  }

  async list(folder: string): Promise<readonly TreeEntry[]> {
    const node = await this.stat(folder);
    if (node.kind !== 'folder') return [];
    const listing = await this.#tree.list(node);
    this.#listed.set(folder, listing);
    let entries = entriesOfListing.get(listing);
    if (entries) return entries;
    entries = Array.from(listing, ([name, child]) => ({
      name,
      kind: child.kind,
      blob: onlyBlob(child),
      indexed: undefined,
    }));
    if (!('hash' in node)) return entries;
    entriesOfListing.set(listing, entries);
    await this.#loadAhead(node);
    return entries;
  }

  sketch(entry: TreeEntry): Uint8Array | undefined {
    if (!entry.indexed?.sketch && entry.blob) entry.indexed = this.#index?.get(entry.blob);
    return entry.indexed?.sketch;
  }

  async *read(paths: readonly string[]): AsyncGenerator<FileContent> {
    const nodes: TreeNode[] = [];
    for (const path of paths) nodes.push(this.#seen(path) ?? (await this.stat(path)));
    for (const batch of inBatches(nodes, (node) => (node.kind === 'file' ? node.size : 0))) {
      const hashes = batch.map(onlyBlob).filter((hash) => hash !== undefined);
      const blobs = await this.#tree.store.blobs(hashes);
      hashes.forEach((hash, at) => this.#index?.add(hash, blobs[at]!));
      let next = 0;
      for (const node of batch) {
        if (onlyBlob(node)) yield blobs[next++];
        else yield node.kind === 'file' ? this.#tree.read(node) : undefined;
      }
    }
  }

  /** Loads the folders in a small one with a request for each level, since a walk would make one for each folder. */
  async #loadAhead(top: StoredFolder): Promise<void> {
    if (top.count > ENTRIES_LOADED_AHEAD || this.#loaded.has(top.hash)) return;
    for (let level = [top.hash]; level.length > 0;) {
      for (const hash of level) this.#loaded.add(hash);
      const listings = await this.#tree.store.listings(level);
      level = listings.flatMap((listing) =>
        Array.from(listing.values()).flatMap((entry) => (entry.kind === 'folder' ? entry.hash : [])),
      );
    }
  }

  #seen(path: string): TreeNode | undefined {
    const slash = path.lastIndexOf('/');
    const node = this.#listed.get(path.slice(0, Math.max(slash, 0)))?.get(path.slice(slash + 1));
    return node?.kind === 'link' ? undefined : node;
  }
}

/** The blob of a file that is stored in one piece. */
export const onlyBlob = (node: TreeNode): string | undefined =>
  node.kind === 'file' && 'hash' in node && !isChunked(node) ? node.hash : undefined;
