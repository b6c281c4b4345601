import { isUtf8 } from 'node:buffer';
import { lstatSync, readdirSync, readlinkSync, statSync, type Stats } from 'node:fs';
import { cannotBeStored } from '../../connectors/file-errors.ts';
import { MAX_NAME_BYTES, MAX_PATH_BYTES } from '../../connectors/paths.ts';
import { childPath } from '../../connectors/search/walk.ts';
import type { BlobStore } from '../../store/blob-store.ts';
import { chunksOf, isChunked, type Content } from '../../store/trees/content.ts';
import { EMPTY_HASH, MODE_BITS, type Entry, type StoredFolder } from '../../store/trees/format.ts';
import { TreeStore } from '../../store/trees/tree-store.ts';
import { errnoOf, fileError, withFileErrors } from '../files/errors.ts';
import { Folder } from '../files/folder.ts';
import { kindOf, openRoot, type WorkspaceFolder } from '../files/locate.ts';
import { NewBlobs } from './new-blobs.ts';
import { storeFile } from './read-file.ts';
import { hashAt, hasSettled, isUnchanged, lookUpIn, modeAt, recordOf, StatCache } from './stat-cache.ts';
import type { FolderRecord, Sighting } from './stat-cache.ts';

/** What a call fails with when a command has removed the entry, or put another kind in its place. */
const VANISHED = new Set(['ENOENT', 'ENOTDIR', 'ELOOP', 'EINVAL', 'ENXIO']);
const IF_THERE = { throwIfNoEntry: false };

/** An entry of a host folder. `entry` is filled in once it has been stored. */
interface Found extends Sighting {
  stats: Stats;
  entry?: Entry;
}

/** Stores a host folder as a tree. Its calls block, so it is for a child process. */
export function capture(
  workspace: WorkspaceFolder,
  { previous = EMPTY_HASH }: { previous: string | undefined },
  store: BlobStore,
): Promise<string> {
  return withFileErrors('', async () => {
    using root = openRoot(workspace);
    const cache = new StatCache(workspace.scratch);
    const blobs = new NewBlobs(store, previous);
    const stored = cache.isWithin(previous) ? undefined : await blobs.stored();
    const { hash } = await new Capturer(new TreeStore(blobs), cache, stored).folder(root, '', statSync(root.path));
    await blobs.flush();
    cache.save(hash);
    return hash;
  });
}

class Capturer {
  readonly #trees: TreeStore;
  readonly #cache: StatCache;
  /** What the store is known to hold. Undefined if that is all that the cache names. */
  readonly #stored: ReadonlySet<string> | undefined;

  constructor(trees: TreeStore, cache: StatCache, stored: ReadonlySet<string> | undefined) {
    this.#trees = trees;
    this.#cache = cache;
    this.#stored = stored;
  }

  async folder(folder: Folder, path: string, stats: Stats): Promise<StoredFolder> {
    const readFrom = Date.now();
    const all = entriesOf(folder, path);
    for (const found of all) if (found.stats.isDirectory()) await this.#subfolder(folder, path, found);

    let record = this.#cache.get(stats);
    if (!record || this.#stored || !isAsRecorded(all, record)) {
      const hashOf = lookUpIn(record);
      for (const found of all) {
        if (found.stats.isDirectory()) continue;
        try {
          if (found.stats.isFile()) await this.#file(folder, found, hashOf(found.name, found.stats));
          else readLink(folder, path, found, readFrom);
        } catch (error) {
          unlessVanished(error, childPath(path, found.name));
        }
      }
      const kept = all.filter(({ entry }) => entry);
      record = recordOf(await this.#trees.putFolder(new Map(kept.map(({ name, entry }) => [name, entry!]))), kept);
    }
    this.#cache.note(stats, record);
    return { ...record.stored, mode: stats.mode & MODE_BITS };
  }

  async #subfolder(parent: Folder, parentPath: string, found: Found): Promise<void> {
    const path = childPath(parentPath, found.name);
    try {
      using folder = new Folder(parent.at(found.name));
      const entry = await this.folder(folder, path, found.stats);
      Object.assign(found, { entry, hash: entry.hash, stamp: found.stats });
    } catch (error) {
      unlessVanished(error, path);
    }
  }

  async #file(folder: Folder, found: Found, hash: string | undefined): Promise<void> {
    const readFrom = Date.now();
    const known = hash === undefined ? undefined : { hash, size: found.stats.size };
    const isKnown = known !== undefined && (await this.#isStored(known));
    const file = isKnown ? { stats: found.stats, content: known } : await storeFile(this.#trees, folder.at(found.name));
    if (!file) return;
    const { stats, content } = file;
    found.entry = { kind: 'file', mode: stats.mode & MODE_BITS, ...content };
    found.hash = content.hash;
    if (isKnown || (content.size === stats.size && hasSettled(stats, readFrom))) found.stamp = stats;
  }

  async #isStored(content: Content): Promise<boolean> {
    const stored = this.#stored;
    if (!stored) return true;
    if (!stored.has(content.hash)) return false;
    // A small file may hold the very bytes of a list of chunks.
    return !isChunked(content) || (await chunksOf(this.#trees, content)).every((chunk) => stored.has(chunk));
  }
}

/** Its files, links and folders. */
function entriesOf(folder: Folder, path: string): Found[] {
  const names = readdirSync(folder.path);
  if (names.some((name) => name.includes('\ufffd'))) {
    for (const bytes of readdirSync(folder.path, 'buffer'))
      textOf(bytes, () => `The name of ${childPath(path, bytes.toString())}`);
  }
  if (Buffer.byteLength(path) + MAX_NAME_BYTES >= MAX_PATH_BYTES)
    for (const name of names) checkLength(childPath(path, name));

  const all: Found[] = [];
  if (names.length === 0) return all;
  folder.within(() => {
    for (const name of names) {
      const stats = lstatSync(name, IF_THERE);
      if (stats && kindOf(stats) !== 'other') all.push({ name, stats });
    }
  });
  return all;
}

function readLink(folder: Folder, path: string, found: Found, readFrom: number): void {
  const subject = () => `The target of ${childPath(path, found.name)}`;
  found.entry = { kind: 'link', target: textOf(readlinkSync(folder.at(found.name), 'buffer'), subject) };
  if (hasSettled(found.stats, readFrom)) found.stamp = found.stats;
}

function isAsRecorded(all: Found[], record: FolderRecord): boolean {
  const isSame = ({ stats, hash }: Found, index: number): boolean =>
    stats.isDirectory()
      ? stats.mode === modeAt(record, index) && hash === hashAt(record, index)
      : isUnchanged(record, index, stats);
  return all.every(isSame) && all.map(({ name }) => name).join('/') === record.names;
}

function unlessVanished(error: unknown, path: string): void {
  if (!VANISHED.has(errnoOf(error) ?? '')) throw fileError(error, path);
}

function textOf(bytes: Buffer, subject: () => string): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw cannotBeStored(`${subject()} is not valid UTF-8`);
}

function checkLength(path: string): void {
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return;
  const start = path.slice(0, 100).toWellFormed();
  throw cannotBeStored(`The path ${start}… is over ${MAX_PATH_BYTES} bytes`);
}
