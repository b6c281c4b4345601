import { BulkheadError } from '../../protocol/errors.ts';
import { hashOf } from '../blob-store.ts';

// This is a stored format. A folder's blob is a JSON array with one row for each entry, sorted by name:
//   [name, "file", mode, size, hash]   [name, "folder", mode, size, hash, count]   [name, "link", target]
// It holds no times, so equal trees have equal hashes. An empty folder is no bytes at all, like an empty file.

/** Names the empty file and the empty folder. Its blob is never stored. */
export const EMPTY_HASH = hashOf(new Uint8Array());
export const FILE_MODE = 0o644;
export const PROGRAM_MODE = 0o755;
export const FOLDER_MODE = 0o755;
export const MODE_BITS = 0o7777;
/** Room for about 150,000 entries. */
export const MAX_FOLDER_BYTES = 16 * 1024 * 1024;
const MAX_NAME_BYTES = 255;
const MAX_TARGET_BYTES = 4095;

export interface StoredFile {
  readonly kind: 'file';
  readonly mode: number;
  readonly size: number;
  /** Of the content, or of its list of chunks if `size` is over `MAX_BLOB_BYTES`. */
  readonly hash: string;
}

export interface StoredFolder {
  readonly kind: 'folder';
  readonly mode: number;
  /** The bytes of all files below it. */
  readonly size: number;
  readonly hash: string;
  /** The entries below it at any depth. With `size`, lets limits be checked without a walk. */
  readonly count: number;
}

export interface Link {
  readonly kind: 'link';
  readonly target: string;
}

export type Entry = StoredFile | StoredFolder | Link;
export type Listing = ReadonlyMap<string, Entry>;

type Row =
  | [name: string, kind: 'file', mode: number, size: number, hash: string]
  | [name: string, kind: 'folder', mode: number, size: number, hash: string, count: number]
  | [name: string, kind: 'link', target: string];

export const EMPTY_FOLDER: StoredFolder = { kind: 'folder', mode: FOLDER_MODE, size: 0, hash: EMPTY_HASH, count: 0 };

export const isHash = (text: unknown): boolean => typeof text === 'string' && /^[0-9a-f]{64}$/.test(text);

const isText = (text: unknown, maxBytes: number): boolean =>
  typeof text === 'string' && /^[^\0]+$/.test(text) && text.isWellFormed() && Buffer.byteLength(text) <= maxBytes;

export const isName = (name: string): boolean =>
  isText(name, MAX_NAME_BYTES) && !name.includes('/') && name !== '.' && name !== '..';

export const isLinkTarget = (target: string): boolean => isText(target, MAX_TARGET_BYTES);

export function encodeListing(listing: Listing): Buffer {
  if (listing.size === 0) return Buffer.alloc(0);
  const rows = [...listing.keys()].sort().map((name): Row => {
    const entry = listing.get(name)!;
    if (entry.kind === 'link') return [name, 'link', entry.target];
    if (entry.kind === 'file') return [name, 'file', entry.mode, entry.size, entry.hash];
    return [name, 'folder', entry.mode, entry.size, entry.hash, entry.count];
  });
  const bytes = Buffer.from(JSON.stringify(rows));
  if (bytes.length > MAX_FOLDER_BYTES) {
    throw new BulkheadError('too_large', `A folder with ${listing.size} entries is too large to store.`);
  }
  return bytes;
}

/** For blobs that `encodeListing` made. `verifyTree` checks any others first. */
export function decodeListing(bytes: Buffer): Listing {
  const listing = new Map<string, Entry>();
  for (const row of bytes.length === 0 ? [] : (JSON.parse(bytes.toString()) as Row[])) {
    if (row[1] === 'link') listing.set(row[0], { kind: 'link', target: row[2] });
    else if (row[1] === 'file') listing.set(row[0], { kind: 'file', mode: row[2], size: row[3], hash: row[4] });
    else listing.set(row[0], { kind: 'folder', mode: row[2], size: row[3], hash: row[4], count: row[5] });
  }
  return listing;
}

export function totalsOf(listing: Listing): Pick<StoredFolder, 'size' | 'count'> {
  const totals = { size: 0, count: listing.size };
  for (const entry of listing.values()) {
    if (entry.kind !== 'link') totals.size += entry.size;
    if (entry.kind === 'folder') totals.count += entry.count;
  }
  return totals;
}

export function sameEntry(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b) return a === b;
  if (a.kind === 'link') return b.kind === 'link' && a.target === b.target;
  // The size counts too: a small file may hold the very bytes of a large file's list of chunks.
  return a.kind === b.kind && a.hash === b.hash && a.mode === b.mode && a.size === b.size;
}

/** The names in any of the listings, sorted. */
export const namesIn = (...listings: Listing[]): string[] =>
  [...new Set(listings.flatMap((listing) => [...listing.keys()]))].sort();
