import { randomUUID } from 'node:crypto';
import { chmod, lchown, mkdir, open, rename, stat, unlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { FILE_MODE, FOLDER_MODE } from '../../store/trees/format.ts';
import { errnoOf, ignoring } from './errors.ts';
import { flushFolder, Folder } from './folder.ts';
import type { Owner, Place, WorkspaceFolder } from './locate.ts';

export type Content = Uint8Array | AsyncIterable<Uint8Array>;

export const TEMPORARY_PREFIX = '.bulkhead-';

export const temporaryName = (): string => TEMPORARY_PREFIX + randomUUID();

/**
 * Replaces or creates a file all at once, and resolves when that is on disk. The content is gathered outside the
 * workspace, so that not even a crash leaves a partial file in it.
 */
export async function replaceFile({ scratch, owner }: WorkspaceFolder, place: Place, content: Content): Promise<void> {
  const temporary = join(scratch, temporaryName());
  try {
    await fill(temporary, content, place.stats?.mode ?? FILE_MODE, place.stats ?? owner);
    await moveInto(place.folder, [...place.missing, place.name], temporary, owner);
  } catch (error) {
    await unlink(temporary).catch(() => {});
    throw error;
  }
}

/** Moves a file to another mount, where a rename cannot reach. It still takes its name all at once. */
export async function copyInto(folder: Folder, name: string, source: string): Promise<void> {
  const stats = await stat(source);
  const copy = folder.at(temporaryName());
  try {
    await chmod(source, 0o600);
    await using file = await open(source);
    await fill(copy, file.createReadStream({ autoClose: false }), stats.mode, stats);
    await rename(copy, folder.at(name));
  } catch (error) {
    await unlink(copy).catch(() => {});
    throw error;
  }
  await unlink(source);
}

async function fill(path: string, content: Content, mode: number, owner: Owner | undefined): Promise<void> {
  await using file = await open(path, 'wx', 0o600);
  await writeFile(file, content);
  // Only a privileged server can give a file away.
  if (owner) await file.chown(owner.uid, owner.gid).catch(ignoring('EPERM', 'EINVAL'));
  await file.chmod(mode & 0o777);
  await file.sync();
}

/** Parent folders are made only now, so that a write that fails leaves none. */
async function moveInto(folder: Folder, [name, ...below]: string[], source: string, owner?: Owner): Promise<void> {
  const path = folder.at(name!);
  if (below.length === 0) {
    await rename(source, path).catch((error: unknown) => {
      if (errnoOf(error) !== 'EXDEV') throw error;
      return copyInto(folder, name!, source);
    });
  } else {
    await mkdir(path, FOLDER_MODE).catch(ignoring('EEXIST'));
    if (owner) await lchown(path, owner.uid, owner.gid);
    using child = new Folder(path);
    await moveInto(child, below, source, owner);
  }
  await flushFolder(folder.path);
}
