import { runGit, streamGit, type GitOptions } from '../../platform/git.ts';
import { ByteReader } from '../../store/trees/archive/byte-reader.ts';
import { asInput, type Repository } from './repository.ts';

/** A repository's `pathsOf`, which asks git once for each commit. */
export function pathLister(git: GitOptions): Repository['pathsOf'] {
  const listings = new Map<string, Promise<string>>();
  return async (commit) => {
    if (!listings.has(commit)) listings.set(commit, runGit(['ls-tree', '-r', '-t', '-z', '--name-only', commit], git));
    return (await listings.get(commit)!).split('\0');
  };
}

async function readLine(reader: ByteReader): Promise<string> {
  let line = '';
  for (let byte; (byte = (await reader.some(1))[0]) !== undefined && byte !== 0x0a;) line += String.fromCharCode(byte);
  return line;
}

/** The start of each blob, named by id or as `commit:path`. Links are followed, as long as they stay in the commit. */
export async function* readBlobs(
  names: string[],
  maxBytes: number,
  git: GitOptions,
): AsyncGenerator<{ start: Buffer; size: number } | undefined> {
  if (names.length === 0) return;
  const args = ['cat-file', '--batch=%(objecttype) %(objectsize)', '--follow-symlinks', '--buffer'];
  const output = streamGit(args, { ...git, stdin: asInput(names) });
  const reader = new ByteReader(output, git.signal);
  try {
    for (const _ of names) {
      const [, type, digits] = /^(\w+) (\d+)$/.exec(await readLine(reader)) ?? [];
      const size = Number(digits ?? 0);
      const start = await reader.read(Math.min(size, maxBytes));
      // The rest, and the newline after it.
      for (let left = type ? size - start.length + 1 : 0; left > 0;) {
        const { length } = await reader.some(left);
        if (length === 0) throw new Error('git cat-file ended early.');
        left -= length;
      }
      yield type === 'blob' ? { start, size } : undefined;
    }
  } finally {
    await output.return();
  }
}
