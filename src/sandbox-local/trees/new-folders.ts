import * as fs from 'node:fs';
import { join } from 'node:path';
import { childPath } from '../../connectors/search/walk.ts';
import { inBatches, isChunked, readContent } from '../../store/trees/content.ts';
import { decodeListing, type Listing, type StoredFile, type StoredFolder } from '../../store/trees/format.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import { Folder, OWNER_ACCESS } from '../files/folder.ts';
import type { Owner, WorkspaceFolder } from '../files/locate.ts';
import { removeTree } from '../files/remove.ts';
import { temporaryName } from '../files/write.ts';
import { recordOf, type Sighting, type Stamp, type StatCache } from './stat-cache.ts';

/** All but set-uid and set-gid, with which a tenant's program would run with the rights of a user of the host. */
export const RESTORED_BITS = 0o1777;
/** What an entry is taken to add to its folder's blob. */
const ROW_BYTES = 128;

interface NewFolder {
  /** Below the place where they are built. */
  path: string;
  entry: StoredFolder;
  stats: fs.Stats;
  sightings: Sighting[];
}

interface NewFile {
  folder: NewFolder;
  entry: StoredFile;
  sighting: Sighting;
}

/**
 * Folders that the workspace lacks are built where no command sees them, and each then arrives with one rename. That
 * spares every file a rename of its own, and leaves its times as they were when nobody else could have written to it.
 */
export class NewFolders {
  readonly #place: string;
  readonly #owner: Owner | undefined;
  readonly #trees: TreeStore;
  /** Each comes before those inside it. */
  readonly #folders: NewFolder[] = [];

  constructor({ scratch, owner }: WorkspaceFolder, trees: TreeStore) {
    this.#place = join(scratch, temporaryName());
    this.#owner = owner;
    this.#trees = trees;
  }

  async put(parent: Folder, folders: [string, StoredFolder][], cache: StatCache): Promise<void> {
    fs.mkdirSync(this.#place, OWNER_ACCESS);
    try {
      for (const [name, entry] of folders) this.#makeFolder(name, entry);
      await this.#fill();
      this.#note(cache);
      // A folder has to be writable to be moved, and to be searchable for those inside it to be reached.
      for (const { path, entry, stats } of this.#folders.slice(folders.length).reverse())
        if (stats.mode !== modeOf(entry)) fs.chmodSync(this.#pathOf(path), entry.mode & RESTORED_BITS);
      for (const [name, { mode }] of folders) {
        fs.renameSync(this.#pathOf(name), parent.at(name));
        using folder = new Folder(parent.at(name));
        fs.chmodSync(folder.path, mode & RESTORED_BITS);
      }
    } finally {
      await removeTree(this.#place);
    }
  }

  /** The server fetches one batch of files while the one before it is written. */
  async #fill(): Promise<void> {
    let fetching: { files: NewFile[]; blobs: Promise<Buffer[]> } | undefined;
    for await (const files of this.#batches()) {
      const earlier = fetching;
      fetching = { files, blobs: this.#trees.blobs(files.map(({ entry }) => entry.hash)) };
      if (earlier) await this.#write(earlier.files, await earlier.blobs);
    }
    if (fetching) await this.#write(fetching.files, await fetching.blobs);
  }

  /** Makes the folders and links, a level at a time, and yields the files that belong among them. */
  async *#batches(): AsyncGenerator<NewFile[]> {
    for (let done = 0; done < this.#folders.length;) {
      const level = this.#folders.slice(done);
      done += level.length;
      for (const folders of inBatches(level, ({ entry }) => entry.count * ROW_BYTES)) {
        const listings = await this.#trees.blobs(folders.map(({ entry }) => entry.hash));
        const files = folders.flatMap((folder, index) => this.#furnish(folder, decodeListing(listings[index]!)));
        yield* inBatches(files, ({ entry }) => entry.size);
      }
    }
  }

  #furnish(folder: NewFolder, listing: Listing): NewFile[] {
    const files: NewFile[] = [];
    for (const [name, entry] of listing) {
      const sighting: Sighting = { name, hash: entry.kind === 'link' ? undefined : entry.hash };
      folder.sightings.push(sighting);
      if (entry.kind === 'file') files.push({ folder, entry, sighting });
      else if (entry.kind === 'folder')
        sighting.stamp = stampOf(this.#makeFolder(childPath(folder.path, name), entry), entry);
      else {
        const hostPath = this.#pathOf(childPath(folder.path, name));
        fs.symlinkSync(entry.target, hostPath);
        sighting.stamp = this.#handOver(hostPath);
      }
    }
    return files;
  }

  #makeFolder(path: string, entry: StoredFolder): fs.Stats {
    fs.mkdirSync(this.#pathOf(path), (entry.mode & RESTORED_BITS) | OWNER_ACCESS);
    const stats = this.#handOver(this.#pathOf(path));
    this.#folders.push({ path, entry, stats, sightings: [] });
    return stats;
  }

  async #write(files: NewFile[], blobs: Buffer[]): Promise<void> {
    for (const [index, { folder, entry, sighting }] of files.entries()) {
      const descriptor = fs.openSync(this.#pathOf(`${folder.path}/${sighting.name}`), 'wx', entry.mode & 0o777);
      try {
        if (!isChunked(entry)) fs.writeFileSync(descriptor, blobs[index]!);
        else for await (const piece of readContent(this.#trees, entry)) fs.writeFileSync(descriptor, piece);
        if (this.#owner) fs.fchownSync(descriptor, this.#owner.uid, this.#owner.gid);
        let stats = fs.fstatSync(descriptor);
        if (stats.mode !== modeOf(entry)) {
          fs.fchmodSync(descriptor, entry.mode & RESTORED_BITS);
          stats = fs.fstatSync(descriptor);
        }
        sighting.stamp = stampOf(stats, entry);
      } finally {
        fs.closeSync(descriptor);
      }
    }
  }

  /** What was written in the file system's current tick could change again under the same times, and gets no stamp. */
  #note(cache: StatCache): void {
    fs.chmodSync(this.#place, OWNER_ACCESS);
    const now = fs.statSync(this.#place).ctimeMs;
    for (const { entry, stats, sightings } of this.#folders) {
      for (const sighting of sightings) if (sighting.stamp!.ctimeMs >= now) sighting.stamp = undefined;
      cache.note(stats, recordOf(entry, sightings));
    }
  }

  #handOver(hostPath: string): fs.Stats {
    if (this.#owner) fs.lchownSync(hostPath, this.#owner.uid, this.#owner.gid);
    return fs.lstatSync(hostPath);
  }

  #pathOf(path: string): string {
    return `${this.#place}/${path}`;
  }
}

const modeOf = ({ kind, mode }: StoredFile | StoredFolder): number =>
  (kind === 'file' ? fs.constants.S_IFREG : fs.constants.S_IFDIR) | mode;

/** With the mode that the tree gives, so that an entry which did not get that counts as changed. */
const stampOf = ({ ino, size, mtimeMs, ctimeMs }: fs.Stats, entry: StoredFile | StoredFolder): Stamp => ({
  ino,
  size,
  mtimeMs,
  ctimeMs,
  mode: modeOf(entry),
});
