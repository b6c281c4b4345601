import type { LRUCache } from 'lru-cache';
import { fileNotFound } from '../connectors/file-errors.ts';
import type { FileContent, FileSource, SourceEntry } from '../connectors/search/source.ts';
import { sketchOf } from '../connectors/search/trigrams.ts';
import { inBatches, isChunked } from '../store/trees/content.ts';
import type { TreeNode, WorkingTree } from '../store/trees/working-tree.ts';
import { locateInWorkspace } from './locate.ts';

/** By the hash of the file. */
export type Sketches = LRUCache<string, Uint8Array>;

interface TreeEntry extends SourceEntry {
  blob: string | undefined;
}

/** A stored folder never changes, so its entries are kept for as long as its listing is. */
const entriesOfListing = new WeakMap<object, TreeEntry[]>();

/** A workspace as glob and grep read it. Good for one search. */
export class TreeSource implements FileSource {
  readonly #tree: WorkingTree;
  readonly #sketches: Sketches | undefined;
  /** The folders listed so far, which saves a walk from the top for each path. */
  readonly #listed = new Map<string, ReadonlyMap<string, TreeNode>>();

  constructor(tree: WorkingTree, sketches?: Sketches) {
    this.#tree = tree;
    this.#sketches = sketches;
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
    const entries =
      entriesOfListing.get(listing) ??
      Array.from(listing, ([name, child]) => ({ name, kind: child.kind, blob: onlyBlob(child) }));
    if ('hash' in node) entriesOfListing.set(listing, entries);
    return entries;
  }

  sketch({ blob }: TreeEntry): Uint8Array | undefined {
    return blob === undefined ? undefined : this.#sketches?.get(blob);
  }

  async *read(paths: readonly string[]): AsyncGenerator<FileContent> {
    const nodes: TreeNode[] = [];
    for (const path of paths) nodes.push(this.#seen(path) ?? (await this.stat(path)));
    for (const batch of inBatches(nodes, (node) => (node.kind === 'file' ? node.size : 0))) {
      const hashes = batch.map(onlyBlob).filter((hash) => hash !== undefined);
      const blobs = await this.#tree.store.blobs(hashes);
      hashes.forEach(
        (hash, at) => this.#sketches?.has(hash) === false && this.#sketches.set(hash, sketchOf(blobs[at]!)),
      );
      let next = 0;
      for (const node of batch) {
        if (onlyBlob(node)) yield blobs[next++];
        else yield node.kind === 'file' ? this.#tree.read(node) : undefined;
      }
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
