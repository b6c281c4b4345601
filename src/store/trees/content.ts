import { MAX_BLOB_BYTES } from '../blob-store.ts';
import type { StoredFile } from './format.ts';
import type { TreeStore } from './tree-store.ts';

// A file over MAX_BLOB_BYTES is cut into chunks of just that size, and its hash names their 32-byte hashes in a row.

export type Content = Pick<StoredFile, 'size' | 'hash'>;

const CHUNKS_AT_ONCE = 4;
const FILES_AT_ONCE = 256;

export const isChunked = (content: Pick<Content, 'size'>): boolean => content.size > MAX_BLOB_BYTES;

/** The blobs that hold a file's bytes, in order. */
export async function chunksOf(store: TreeStore, content: Content): Promise<string[]> {
  if (!isChunked(content)) return content.size === 0 ? [] : [content.hash];
  return (await store.blob(content.hash)).toString('hex').match(/.{1,64}/g) ?? [];
}

export async function* readChunks(store: TreeStore, chunks: readonly string[]): AsyncGenerator<Buffer> {
  for (let start = 0; start < chunks.length; start += CHUNKS_AT_ONCE) {
    yield* await store.blobs(chunks.slice(start, start + CHUNKS_AT_ONCE));
  }
}

export async function* readContent(store: TreeStore, content: Content): AsyncGenerator<Buffer> {
  yield* readChunks(store, await chunksOf(store, content));
}

/** Stores `pieces`, which may be cut anywhere, as what follows the full chunks in `head`. */
export async function writeContent(
  store: TreeStore,
  pieces: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  head: readonly string[] = [],
): Promise<Content> {
  const chunks = [...head];
  let parts: Buffer[] = [];
  let filled = 0;
  for await (const piece of pieces) {
    for (let start = 0; start < piece.length;) {
      // A copy, since the source may reuse its buffer.
      const part = Buffer.from(piece.subarray(start, start + MAX_BLOB_BYTES - filled));
      parts.push(part);
      start += part.length;
      filled += part.length;
      if (filled < MAX_BLOB_BYTES) continue;
      chunks.push(await store.putBlob(Buffer.concat(parts)));
      parts = [];
      filled = 0;
    }
  }
  const size = chunks.length * MAX_BLOB_BYTES + filled;
  if (filled > 0) chunks.push(await store.putBlob(parts.length === 1 ? parts[0]! : Buffer.concat(parts)));
  return { size, hash: chunks.length === 1 ? chunks[0]! : await store.putBlob(Buffer.from(chunks.join(''), 'hex')) };
}

/** Groups files or blobs so that moving a group at once takes a few megabytes at most. */
export function* inBatches<Item>(
  items: Iterable<Item>,
  sizeOf: (item: Item) => number,
  maxItems = FILES_AT_ONCE,
): Generator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for (const item of items) {
    batch.push(item);
    bytes += sizeOf(item);
    if (batch.length < maxItems && bytes < 2 * MAX_BLOB_BYTES) continue;
    yield batch;
    batch = [];
    bytes = 0;
  }
  if (batch.length > 0) yield batch;
}
