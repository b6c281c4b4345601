import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { GitExitError, runGit, type GitOptions } from '../../platform/git.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { listChanges, sizeOf, type Version } from '../../runtime/workspaces/diff/changes.ts';
import { inMib } from '../../runtime/workspaces/git/limits.ts';
import { Pacer } from '../../store/trees/archive/pacer.ts';
import { readContent } from '../../store/trees/content.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import type { Proposal } from './proposal.ts';

const MAX_FILES = 10_000;
const MAX_BYTES = 256 * 1024 * 1024;
const MAX_RULES_BYTES = 16 * 1024 * 1024;
const NO_OBJECT = '0'.repeat(40);

const terminated = (lines: string[]): string => lines.map((line) => `${line}\0`).join('');

/** Those of the paths that the tree's `.gitignore` files exclude. */
async function ignoredAmong(paths: string[], trees: TreeStore, root: string, git: GitOptions): Promise<Set<string>> {
  const folder = join(git.repository, 'rules');
  await mkdir(folder);
  const wanted = new Set<string>();
  for (let path of paths) while (!wanted.has((path = dirname(path)))) wanted.add(path);
  let size = 0;
  async function copyRules(path: string, tree: string): Promise<void> {
    git.signal.throwIfAborted();
    for (const [name, entry] of await trees.listing(tree)) {
      const inner = join(path, name);
      if (entry.kind === 'folder' && wanted.has(inner)) await copyRules(inner, entry.hash);
      if (entry.kind !== 'file' || name !== '.gitignore') continue;
      if ((size += entry.size) > MAX_RULES_BYTES)
        throw new BulkheadError('too_large', `The .gitignore files hold over ${inMib(MAX_RULES_BYTES)}.`);
      await mkdir(join(folder, path), { recursive: true });
      await writeFile(join(folder, inner), readContent(trees, entry));
    }
  }
  await copyRules('.', root);

  // With ./ in front, no name is taken for a pathspec's magic.
  const stdin = terminated(paths.map((path) => `./${path}`));
  const args = ['-C', folder, '--work-tree=.', 'check-ignore', '--no-index', '-z', '--stdin'];
  const output = await runGit(args, { ...git, stdin }).catch((error: unknown) =>
    error instanceof GitExitError && error.exitCode === 1 ? '' : Promise.reject(error),
  );
  return new Set(output.split('\0').map((path) => path.slice(2)));
}

/** Resolves with git's id for each. */
async function storeBlobs(versions: Version[], trees: TreeStore, git: GitOptions): Promise<string[]> {
  const size = versions.reduce((sum, version) => sum + sizeOf(version), 0);
  if (versions.length > MAX_FILES || size > MAX_BYTES) {
    const message = `A pull request can add or change at most ${MAX_FILES} files, of ${inMib(MAX_BYTES)} together.`;
    throw new BulkheadError('too_large', message, { details: 'Put what was built or installed in .gitignore.' });
  }
  let stdin = '';
  for (const [at, { entry }] of versions.entries()) {
    const file = join(git.repository, `content-${at}`);
    await writeFile(file, entry.kind === 'link' ? entry.target : readContent(trees, entry), { signal: git.signal });
    stdin += `${file}\n`;
  }
  return (await runGit(['hash-object', '-w', '--no-filters', '--stdin-paths'], { ...git, stdin })).split('\n');
}

/** Stages what differs between two trees, but for new files that are ignored and those inside a submodule. */
export async function stageTrees({ git, parent }: Proposal, trees: TreeStore, from: string, to: string): Promise<void> {
  await runGit(['read-tree', parent], git);
  const listing = await runGit(['ls-files', '--stage', '-z'], git);
  const submodules = Array.from(listing.matchAll(/(?<=^|\0)160000 \w+ 0\t([^\0]+)/g), ([, path]) => `${path}/`);
  const all = await listChanges(trees, from, to, new Pacer(git.signal));
  const changes = all.filter(({ after }) => !after || !submodules.some((folder) => after.path.startsWith(folder)));
  const removed = new Set(changes.flatMap(({ before, after }) => (after ? [] : before!.path)));
  // A file that became a link is listed as removed and as added, but is not new.
  const added = changes.flatMap(({ before, after }) => (before || removed.has(after!.path) ? [] : after!.path));
  const ignored = await ignoredAmong(added, trees, to, git);
  const versions = changes.flatMap(({ after }) => (after && !ignored.has(after.path) ? after : []));
  const ids = await storeBlobs(versions, trees, git);
  const stdin = terminated([
    ...Array.from(removed, (path) => `0 ${NO_OBJECT}\t${path}`),
    ...versions.map(({ mode, path }, at) => `${mode} ${ids[at]}\t${path}`),
  ]);
  await runGit(['update-index', '-z', '--index-info'], { ...git, stdin });
}
