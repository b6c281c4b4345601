import { readFileSync, renameSync, writeFileSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { crc32 } from 'node:zlib';
import { EMPTY_HASH, type StoredFolder } from '../../store/trees/format.ts';
import { temporaryName } from '../files/write.ts';

export const STAT_CACHE = 'hashes';
/** Bounds the memory that this takes. Further files are read every time. */
const MAX_ENTRIES = 500_000;
/** How coarse the times of a file system can be: one that keeps fractions of a second, and one that does not. */
const TICK_MS = { fine: 50, coarse: 2050 };
const HASH_LENGTH = EMPTY_HASH.length;
const CHECKSUM_BYTES = 4;
const STAMP_LENGTH = 5;

/** No program can set the change time, so a write that restores the size and the modification time still shows. */
export type Stamp = Pick<Stats, 'ino' | 'size' | 'mode' | 'mtimeMs' | 'ctimeMs'>;

export interface Sighting {
  name: string;
  /** A link has none. */
  hash?: string;
  /** Only if every later change is sure to alter it. */
  stamp?: Stamp;
}

/** One folder as it was last seen. Each field covers all of its entries, since that loads many times sooner. */
export interface FolderRecord {
  stored: StoredFolder;
  /** Joined by slashes. */
  names: string;
  hashes: string;
  stamps: Float64Array;
}

export function recordOf(stored: StoredFolder, entries: readonly Sighting[]): FolderRecord {
  const stamps = new Float64Array(entries.length * STAMP_LENGTH).fill(NaN);
  entries.forEach(({ stamp }, index) => {
    if (stamp) stamps.set([stamp.ino, stamp.size, stamp.mode, stamp.mtimeMs, stamp.ctimeMs], index * STAMP_LENGTH);
  });
  const names = entries.map(({ name }) => name).join('/');
  return { stored, names, hashes: entries.map(({ hash = EMPTY_HASH }) => hash).join(''), stamps };
}

export const hashAt = ({ hashes }: FolderRecord, index: number): string =>
  hashes.slice(index * HASH_LENGTH, (index + 1) * HASH_LENGTH);

export const modeAt = ({ stamps }: FolderRecord, index: number): number | undefined => stamps[index * STAMP_LENGTH + 2];

export function isUnchanged({ stamps }: FolderRecord, index: number, now: Stamp): boolean {
  const at = index * STAMP_LENGTH;
  return (
    stamps[at] === now.ino &&
    stamps[at + 1] === now.size &&
    stamps[at + 2] === now.mode &&
    stamps[at + 3] === now.mtimeMs &&
    stamps[at + 4] === now.ctimeMs
  );
}

/** Finds entries by name. */
export function lookUpIn(record: FolderRecord | undefined): (name: string, now: Stamp) => string | undefined {
  const indexes = new Map(record?.names.split('/').map((name, index) => [name, index]));
  return (name, now) => {
    const index = indexes.get(name);
    return index !== undefined && isUnchanged(record!, index, now) ? hashAt(record!, index) : undefined;
  };
}

/** A file that is read within a tick of its last change could change again under the same times. */
export const hasSettled = ({ ctimeMs }: Pick<Stamp, 'ctimeMs'>, readFrom: number): boolean =>
  ctimeMs + (ctimeMs % 1000 === 0 ? TICK_MS.coarse : TICK_MS.fine) < readFrom;

/** Not the path, so that a folder which is moved is still known. */
export type FolderId = Pick<Stats, 'dev' | 'ino'>;

const keyOf = ({ dev, ino }: FolderId): string => `${dev} ${ino}`;

interface Contents {
  tree: string | undefined;
  folders: Map<string, FolderRecord>;
}

/** The hashes of a workspace's files and folders, as they were last captured or laid out. */
export class StatCache {
  readonly #scratch: string;
  readonly #before: Contents;
  readonly #noted = new Map<string, FolderRecord>();
  #entries = 0;
  #hasNews = false;

  constructor(scratch: string) {
    this.#scratch = scratch;
    this.#before = load(join(scratch, STAT_CACHE)) ?? { tree: undefined, folders: new Map() };
  }

  /** Whether every hash in here names a part of that tree. Nothing else tells what the store holds. */
  isWithin(tree: string): boolean {
    return this.#before.tree === tree || this.#before.folders.size === 0;
  }

  get(folder: FolderId): FolderRecord | undefined {
    return this.#before.folders.get(keyOf(folder));
  }

  note(folder: FolderId, record: FolderRecord): void {
    this.#hasNews ||= record !== this.get(folder);
    this.#keep(keyOf(folder), record);
  }

  /** Keeps what was noted, which is part of `tree`, and nothing else. */
  save(tree: string): void {
    if (this.#hasNews || tree !== this.#before.tree) this.#write(tree);
  }

  /** Keeps what was noted, which is part of `tree`, beside what was known before. */
  add(tree: string): void {
    if (!this.#hasNews) return;
    for (const [key, record] of this.#before.folders) if (!this.#noted.has(key)) this.#keep(key, record);
    this.#write(this.isWithin(tree) ? tree : undefined);
  }

  #keep(key: string, record: FolderRecord): void {
    const entries = this.#entries + 1 + record.stamps.length / STAMP_LENGTH;
    if (entries > MAX_ENTRIES) return;
    this.#entries = entries;
    this.#noted.set(key, record);
  }

  #write(tree: string | undefined): void {
    const body = serialize({ tree, folders: this.#noted } satisfies Contents);
    const checksum = Buffer.alloc(CHECKSUM_BYTES);
    checksum.writeUInt32BE(crc32(body));
    const temporary = join(this.#scratch, temporaryName());
    writeFileSync(temporary, Buffer.concat([checksum, body]));
    renameSync(temporary, join(this.#scratch, STAT_CACHE));
  }
}

/** Without a cache, or with one that a power cut has damaged, every file is read. */
function load(path: string): Contents | undefined {
  try {
    const bytes = readFileSync(path);
    const body = bytes.subarray(CHECKSUM_BYTES);
    return bytes.readUInt32BE() === crc32(body) ? (deserialize(body) as Contents) : undefined;
  } catch {
    return undefined;
  }
}
