import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import { GIT_MODE, type IndexEntry } from '../../../platform/git-index.ts';
import { streamGit, type GitOptions } from '../../../platform/git.ts';
import { Pacer } from '../../../platform/pacer.ts';
import { ByteReader } from '../../../store/trees/archive/byte-reader.ts';
import { writeContent } from '../../../store/trees/content.ts';
import { EMPTY_FOLDER, FILE_MODE, PROGRAM_MODE, type Entry } from '../../../store/trees/format.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { refused } from './limits.ts';
import { showPath, textOfPath } from './listing.ts';

/** The hash of stored content, by git's id for it. */
export type KnownFiles = Map<string, string>;

/** The next blob in the output of `git cat-file --batch=`, where each has a newline before and after it. */
async function* nextBlob(output: ByteReader, size: number): AsyncGenerator<Buffer> {
  await skipNewline(output);
  for (let left = size; left > 0;) {
    const piece = await output.some(left);
    if (piece.length === 0) throw new Error('git cat-file ended early.');
    left -= piece.length;
    yield piece;
  }
  await skipNewline(output);
}

async function skipNewline(output: ByteReader): Promise<void> {
  if ((await output.some(1))[0] !== 0x0a) throw new Error('git cat-file sent something other than the blob.');
}

/** Stores the files that are not known yet, and returns the links' targets by id. */
async function storeBlobs(
  entries: IndexEntry[],
  known: KnownFiles,
  trees: TreeStore,
  git: GitOptions,
): Promise<Map<string, string>> {
  const wanted = new Map<string, IndexEntry>();
  const pacer = new Pacer(git.signal);
  for (const entry of entries) {
    if (pacer.due) await pacer.pause();
    if (entry.mode === GIT_MODE.link) wanted.set(`link ${entry.id}`, entry);
    else if (entry.mode !== GIT_MODE.submodule && !known.has(entry.id)) wanted.set(entry.id, entry);
  }
  const stdin = Array.from(wanted.values(), ({ id }) => `${id}\n`).join('');
  const output = streamGit(['cat-file', '--batch=', '--buffer'], { ...git, stdin });
  const reader = new ByteReader(output, git.signal);
  const targets = new Map<string, string>();
  try {
    for (const { id, mode, path, size } of wanted.values()) {
      if (mode !== GIT_MODE.link) {
        known.set(id, (await writeContent(trees, nextBlob(reader, size))).hash);
        continue;
      }
      const target = await buffer(nextBlob(reader, size));
      if (size === 0 || target.includes(0) || !isUtf8(target))
        throw refused(`the link ${showPath(path)} has an invalid target`);
      targets.set(id, target.toString());
    }
  } finally {
    await output.return();
  }
  return targets;
}

/** Stores a commit's content byte for byte, stamps the entries with it, and returns what the top folder holds. */
export async function storeCheckout(
  entries: IndexEntry[],
  known: KnownFiles,
  trees: TreeStore,
  git: GitOptions,
): Promise<Map<string, Entry>> {
  const targets = await storeBlobs(entries, known, trees, git);
  // The entries are sorted, so only the folders above the current one are ever open.
  const open = [{ name: '', listing: new Map<string, Entry>() }];
  const add = (name: string, entry: Entry): void => {
    const { listing } = open.at(-1)!;
    if (listing.has(name)) throw refused(`a folder has two entries called ${JSON.stringify(name)}`);
    listing.set(name, entry);
  };
  const closeDownTo = async (depth: number): Promise<void> => {
    while (open.length > depth) {
      const { name, listing } = open.pop()!;
      add(name, await trees.putFolder(listing));
    }
  };

  const pacer = new Pacer(git.signal);
  for (const entry of entries) {
    if (pacer.due) await pacer.pause();
    const folders = ['', ...textOfPath(entry.path).split('/')];
    const name = folders.pop()!;
    const differing = open.findIndex((folder, depth) => folder.name !== folders[depth]);
    if (differing > 0) await closeDownTo(differing);
    for (const folder of folders.slice(open.length)) open.push({ name: folder, listing: new Map() });

    if (entry.mode === GIT_MODE.submodule) add(name, EMPTY_FOLDER);
    else if (entry.mode === GIT_MODE.link) add(name, { kind: 'link', target: targets.get(entry.id)! });
    else {
      entry.stamp = known.get(entry.id)!;
      const mode = entry.mode === GIT_MODE.program ? PROGRAM_MODE : FILE_MODE;
      add(name, { kind: 'file', mode, size: entry.size, hash: entry.stamp });
    }
  }
  await closeDownTo(1);
  return open[0]!.listing;
}
