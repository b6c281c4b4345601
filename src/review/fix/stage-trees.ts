import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runGit, type GitOptions } from '../../platform/git.ts';
import { Pacer } from '../../platform/pacer.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { listChanges, sizeOf, type Version } from '../../runtime/workspaces/diff/changes.ts';
import { withoutIgnored } from '../../runtime/workspaces/diff/ignored.ts';
import { inMib } from '../../runtime/workspaces/git/limits.ts';
import { readContent } from '../../store/trees/content.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import type { Proposal } from './proposal.ts';

const MAX_FILES = 10_000;
const MAX_BYTES = 256 * 1024 * 1024;
const NO_OBJECT = '0'.repeat(40);

const terminated = (lines: string[]): string => lines.map((line) => `${line}\0`).join('');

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
  const own = all.filter(({ after }) => !after || !submodules.some((folder) => after.path.startsWith(folder)));
  const changes = await withoutIgnored(own, trees, to, git.signal);
  const removed = changes.flatMap(({ before, after }) => (after ? [] : before!.path));
  const versions = changes.flatMap(({ after }) => after ?? []);
  const ids = await storeBlobs(versions, trees, git);
  const stdin = terminated([
    ...removed.map((path) => `0 ${NO_OBJECT}\t${path}`),
    ...versions.map(({ mode, path }, at) => `${mode} ${ids[at]}\t${path}`),
  ]);
  await runGit(['update-index', '-z', '--index-info'], { ...git, stdin });
}
