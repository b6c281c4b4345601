import { isUtf8 } from 'node:buffer';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { childPath } from '../../connectors/search/walk.ts';
import type { BlobStore } from '../../store/blob-store.ts';
import { inBatches, isChunked, readContent } from '../../store/trees/content.ts';
import { MODE_BITS, type Link, type StoredFile, type StoredFolder } from '../../store/trees/format.ts';
import { TreeStore } from '../../store/trees/tree-store.ts';
import { errnoOf, ignoring, withFileErrors } from '../files/errors.ts';
import { Folder, OWNER_ACCESS } from '../files/folder.ts';
import { openRoot, type WorkspaceFolder } from '../files/locate.ts';
import { removeTree } from '../files/remove.ts';
import { copyInto, temporaryName } from '../files/write.ts';
import { NewFolders, RESTORED_BITS } from './new-folders.ts';
import { storeFile } from './read-file.ts';
import { lookUpIn, StatCache } from './stat-cache.ts';

const HASH_ONLY = new TreeStore({ get: () => Promise.resolve([]), put: () => Promise.resolve() });

/** Writes a tree into a host folder. Its calls block, so it is for a child process. */
export function unpack(
  workspace: WorkspaceFolder,
  { tree, replace }: { tree: string; replace: boolean },
  blobs: BlobStore,
): Promise<void> {
  return withFileErrors('', async () => {
    using root = openRoot(workspace);
    const cache = new StatCache(workspace.scratch);
    await new Unpacker(workspace, blobs, replace, cache).fill(root, '', tree);
    cache.add(tree);
    // One flush of the file system costs far less than one for each file.
    execFileSync('/bin/sync', ['-f', workspace.hostPath]);
  });
}

class Unpacker {
  readonly #workspace: WorkspaceFolder;
  readonly #trees: TreeStore;
  readonly #replace: boolean;
  readonly #cache: StatCache;
  #buildsAside = true;

  constructor(workspace: WorkspaceFolder, blobs: BlobStore, replace: boolean, cache: StatCache) {
    this.#workspace = workspace;
    // Each folder is needed once, so none is kept.
    this.#trees = new TreeStore(blobs, { get: () => undefined, set: () => {} });
    this.#replace = replace;
    this.#cache = cache;
  }

  /** A read-only folder is writable only while it is filled. Without `mode`, it gets back the one that it had. */
  async fill(folder: Folder, path: string, tree: string, mode?: number): Promise<void> {
    const listing = await this.#trees.listing(tree);
    const stats = fs.statSync(folder.path);
    const had = stats.mode & MODE_BITS;
    const hashOf = lookUpIn(this.#cache.get(stats));
    if ((had & OWNER_ACCESS) !== OWNER_ACCESS) fs.chmodSync(folder.path, had | OWNER_ACCESS);
    try {
      for (const name of this.#replace ? fs.readdirSync(folder.path, 'buffer') : []) {
        if (isUtf8(name) && listing.has(name.toString())) continue;
        await withFileErrors(childPath(path, name.toString()), () => removeTree(folder.atBytes(name)));
      }
      const files: [string, StoredFile][] = [];
      const newFolders: [string, StoredFolder][] = [];
      for (const [name, entry] of listing) {
        await withFileErrors(childPath(path, name), async () => {
          const old = fs.lstatSync(folder.at(name), { throwIfNoEntry: false });
          if (entry.kind === 'folder' && !old) newFolders.push([name, entry]);
          else if (entry.kind === 'folder') await this.#putFolder(folder.at(name), childPath(path, name), entry, old);
          else if (entry.kind === 'link') await this.#putLink(folder, name, entry, old);
          else if (!(await isEqual(folder.at(name), entry, old, old && hashOf(name, old)))) files.push([name, entry]);
        });
      }
      await this.#putFiles(folder, path, files);
      await this.#putNewFolders(folder, path, newFolders);
    } finally {
      const last = mode === undefined || mode === had ? had : mode & RESTORED_BITS;
      if (last !== had || (had & OWNER_ACCESS) !== OWNER_ACCESS) fs.chmodSync(folder.path, last);
    }
  }

  async #putFolder(hostPath: string, path: string, entry: StoredFolder, old: fs.Stats | undefined): Promise<void> {
    if (old && !old.isDirectory()) fs.unlinkSync(hostPath);
    if (!old?.isDirectory()) {
      try {
        fs.mkdirSync(hostPath, OWNER_ACCESS);
      } catch (error) {
        ignoring('EEXIST')(error);
      }
      this.#handOver(hostPath);
    }
    using folder = new Folder(hostPath);
    await this.fill(folder, path, entry.hash, entry.mode);
  }

  async #putNewFolders(parent: Folder, path: string, folders: [string, StoredFolder][]): Promise<void> {
    if (folders.length === 0) return;
    this.#buildsAside &&= fs.statSync(parent.path).dev === fs.statSync(this.#workspace.scratch).dev;
    if (this.#buildsAside) {
      try {
        return await new NewFolders(this.#workspace, this.#trees).put(parent, folders, this.#cache);
      } catch (error) {
        if (!errnoOf(error)) throw error;
        // A command took a name meanwhile, or a path is too long there. A fault that stays is met again, and named.
        this.#buildsAside = false;
      }
    }
    for (const [name, entry] of folders) {
      const [hostPath, inside] = [parent.at(name), childPath(path, name)];
      await withFileErrors(inside, () =>
        this.#putFolder(hostPath, inside, entry, fs.lstatSync(hostPath, { throwIfNoEntry: false })),
      );
    }
  }

  async #putLink(folder: Folder, name: string, { target }: Link, old: fs.Stats | undefined): Promise<void> {
    if (old?.isSymbolicLink() && fs.readlinkSync(folder.at(name), 'buffer').equals(Buffer.from(target))) return;
    const temporary = folder.at(temporaryName());
    try {
      fs.symlinkSync(target, temporary);
      this.#handOver(temporary);
      await takePlace(temporary, folder, name);
    } catch (error) {
      await removeTree(temporary);
      throw error;
    }
  }

  async #putFiles(folder: Folder, path: string, files: [string, StoredFile][]): Promise<void> {
    for (const batch of inBatches(files, ([, file]) => file.size)) {
      const blobs = await this.#trees.blobs(batch.map(([, file]) => file.hash));
      for (const [index, [name, file]] of batch.entries()) {
        const pieces = isChunked(file) ? readContent(this.#trees, file) : [blobs[index]!];
        await withFileErrors(childPath(path, name), () => this.#putFile(folder, name, file.mode, pieces));
      }
    }
  }

  async #putFile(folder: Folder, name: string, mode: number, pieces: Buffer[] | AsyncIterable<Buffer>): Promise<void> {
    const temporary = `${this.#workspace.scratch}/${temporaryName()}`;
    const descriptor = fs.openSync(temporary, 'wx', 0o600);
    try {
      for await (const piece of pieces) fs.writeFileSync(descriptor, piece);
      this.#handOver(temporary);
      fs.fchmodSync(descriptor, mode & RESTORED_BITS);
      await takePlace(temporary, folder, name);
    } catch (error) {
      await removeTree(temporary);
      throw error;
    } finally {
      fs.closeSync(descriptor);
    }
  }

  #handOver(hostPath: string): void {
    const { owner } = this.#workspace;
    if (owner) fs.lchownSync(hostPath, owner.uid, owner.gid);
  }
}

async function isEqual(
  hostPath: string,
  file: StoredFile,
  old: fs.Stats | undefined,
  known?: string,
): Promise<boolean> {
  if (!old?.isFile() || old.size !== file.size) return false;
  if (![file.mode, file.mode & RESTORED_BITS].includes(old.mode & MODE_BITS)) return false;
  return file.hash === (known ?? (await storeFile(HASH_ONLY, hostPath).catch(ignoring('EACCES')))?.content.hash);
}

async function takePlace(temporary: string, folder: Folder, name: string): Promise<void> {
  if (fs.lstatSync(folder.at(name), { throwIfNoEntry: false })?.isDirectory()) await removeTree(folder.at(name));
  try {
    fs.renameSync(temporary, folder.at(name));
  } catch (error) {
    if (errnoOf(error) !== 'EXDEV') throw error;
    await copyInto(folder, name, temporary);
  }
}
