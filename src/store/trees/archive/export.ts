import { Pacer } from '../../../platform/pacer.ts';
import { inBatches, isChunked, readContent } from '../content.ts';
import {
  EMPTY_HASH,
  FILE_MODE,
  MODE_BITS,
  type Entry,
  type Link,
  type StoredFile,
  type StoredFolder,
} from '../format.ts';
import type { TreeStore } from '../tree-store.ts';
import { gzipped } from './gzip.ts';
import { BLOCK, encodeHeader, paddingAfter, ZEROS } from './header.ts';
import { coalesce } from './streams.ts';

const TYPES = { file: '0', link: '2', folder: '5' };

/** A gzipped tar of the tree. Nothing is read before the first piece is asked for, nor after the reader stops. */
export const exportArchive = (trees: TreeStore, tree: string): AsyncIterable<Uint8Array> =>
  gzippedTar(treeBlocks(trees, tree));

/** A tar in the pax format, with no `./` prefix and no entry for the top folder. */
export const exportTar = (trees: TreeStore, tree: string): AsyncIterable<Uint8Array> => tarOf(treeBlocks(trees, tree));

export const gzippedTar = (blocks: AsyncIterable<Buffer>): AsyncIterable<Uint8Array> => gzipped(tarOf(blocks));

async function* tarOf(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  yield* coalesce(blocks);
  yield ZEROS.subarray(0, 2 * BLOCK);
}

/** One file of a tar. */
export function fileBlocks(name: string, data: Uint8Array): Buffer[] {
  const header = { type: TYPES.file, name, link: '', mode: FILE_MODE, size: data.length };
  return [encodeHeader(header, Math.floor(Date.now() / 1000)), Buffer.from(data), paddingAfter(data.length)];
}

// Depth first, since tar gives a folder its mode, which may forbid writing, as soon as it meets an entry outside it.
export async function* treeBlocks(
  trees: TreeStore,
  tree: string,
  { prefix: top = '', modeMask = MODE_BITS } = {},
): AsyncGenerator<Buffer> {
  const pacer = new Pacer();
  // Trees hold no times. A fixed one would let build tools take a changed file for the one that they have seen.
  const seconds = Math.floor(Date.now() / 1000);
  const stack: [prefix: string, folder: StoredFolder][] = [[top, await trees.folder(tree)]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    const [prefix, folder] = next;
    if (pacer.due) await pacer.pause();
    if (prefix) yield headerOf(prefix, folder, seconds, modeMask);
    const leaves: [string, StoredFile | Link][] = [];
    const folders: typeof stack = [];
    for (const [name, entry] of await trees.listing(folder.hash)) {
      if (entry.kind === 'folder') folders.push([`${prefix}${name}/`, entry]);
      else leaves.push([prefix + name, entry]);
    }
    while (folders.length > 0) stack.push(folders.pop()!);

    for (const batch of inBatches(leaves, ([, leaf]) => (leaf.kind === 'file' ? leaf.size : 0))) {
      const blobs = await trees.blobs(batch.map(([, leaf]) => (leaf.kind === 'file' ? leaf.hash : EMPTY_HASH)));
      for (const [index, [path, leaf]] of batch.entries()) {
        if (pacer.due) await pacer.pause();
        yield headerOf(path, leaf, seconds, modeMask);
        if (leaf.kind === 'link') continue;
        for await (const piece of isChunked(leaf) ? readContent(trees, leaf) : [blobs[index]!]) {
          if (pacer.due) await pacer.pause();
          yield piece;
        }
        yield paddingAfter(leaf.size);
      }
    }
  }
}

function headerOf(name: string, entry: Entry, seconds: number, modeMask: number): Buffer {
  const header = {
    type: TYPES[entry.kind],
    name,
    link: entry.kind === 'link' ? entry.target : '',
    mode: entry.kind === 'link' ? 0o777 : entry.mode & modeMask,
    size: entry.kind === 'file' ? entry.size : 0,
  };
  // Tells an import that the file is part of the tree, and not metadata that macOS's tar made up.
  return encodeHeader(header, seconds, /(^|\/)\._[^/]*$/.test(name) ? 'a real file' : undefined);
}
