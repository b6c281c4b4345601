import { chmod, lstat, readdir, rename, rmdir, stat, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from './errors.ts';
import { allSettled, Folder, OWNER_ACCESS } from './folder.ts';
import { TEMPORARY_PREFIX, temporaryName } from './write.ts';

/** Each level holds descriptors open, and a command can nest folders deeper than the server has descriptors. */
const MAX_DEPTH = 32;
const ABANDONED_MS = 60 * 60 * 1000;

/** Removes whatever is at a path, read-only folders included. Follows no link, at the last name or below it. */
export async function removeTree(path: string | Buffer): Promise<void> {
  try {
    if (!(await lstat(path)).isDirectory()) return await unlink(path);
    using top = await openWritable(path);
    while (await empty(top, top, 1));
    await rmdir(path);
  } catch (error) {
    ignoring('ENOENT')(error);
  }
}

/** Removes what writes that were cut off have left in `scratch`. */
export async function removeAbandoned(scratch: string): Promise<void> {
  for (const name of (await readdir(scratch).catch(ignoring('ENOENT'))) ?? []) {
    const path = join(scratch, name);
    const stats = name.startsWith(TEMPORARY_PREFIX) && (await stat(path).catch(ignoring('ENOENT')));
    if (stats && stats.mtimeMs < Date.now() - ABANDONED_MS) await removeTree(path);
  }
}

/** Folders that lie too deep are moved up into `top`. Returns whether there were any. */
async function empty(folder: Folder, top: Folder, depth: number): Promise<boolean> {
  let moved = false;
  for await (const entries of folder.entries()) {
    const files = entries.filter((entry) => !entry.isDirectory());
    await allSettled(files.map(({ name }) => unlink(folder.atBytes(name)).catch(ignoring('ENOENT'))));
    for (const { name } of entries.filter((entry) => entry.isDirectory())) {
      const path = folder.atBytes(name);
      try {
        using child = await openWritable(path);
        if (depth === MAX_DEPTH) {
          await rename(path, top.at(temporaryName()));
          moved = true;
        } else {
          moved = (await empty(child, top, depth + 1)) || moved;
          await rmdir(path);
        }
      } catch (error) {
        ignoring('ENOENT')(error);
      }
    }
  }
  return moved;
}

async function openWritable(path: string | Buffer): Promise<Folder> {
  const folder = new Folder(path);
  try {
    const { mode } = await stat(folder.path);
    if ((mode & OWNER_ACCESS) !== OWNER_ACCESS) await chmod(folder.path, mode | OWNER_ACCESS);
    return folder;
  } catch (error) {
    folder[Symbol.dispose]();
    throw error;
  }
}
