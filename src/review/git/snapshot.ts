import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { runGit } from '../../platform/git.ts';
import { storeClone } from '../../runtime/workspaces/git/clone.ts';
import { listCommit } from '../../runtime/workspaces/git/listing.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import type { Change } from '../types.ts';
import { borrowObjects } from './checkout.ts';
import { asInput, linesOf, type Repository } from './repository.ts';

/** The pack lives as long as one review, so time counts for more than size. */
const QUICK_PACK = { 'pack.window': '0', 'pack.compression': '1' };

/** Stores the head's files, and a `.git` with the change's commits down to the merge base and no remote. */
export async function storeHead(repository: Repository, change: Change, trees: TreeStore): Promise<string> {
  const { head, mergeBase } = change;
  const [commits, entries] = await Promise.all([
    runGit(['rev-list', '--boundary', head, `^${mergeBase}`], repository.git).then(linesOf),
    // One odd name or huge file is no reason to review nothing.
    listCommit(head, repository.git, repository.limits, { leaveOutUnfit: true }),
  ]);
  await repository.complete(commits.map((line) => line.replace('-', '')));

  await using cut = await borrowObjects(resolve(repository.git.repository, 'objects'));
  const boundary = commits.filter((line) => line.startsWith('-')).map((line) => line.slice(1));
  await writeFile(join(cut.path, 'shallow'), asInput(boundary));
  const git = { ...repository.git, repository: cut.path, config: QUICK_PACK };
  return await storeClone({ fetched: { commit: head, object: head }, entries }, trees, git);
}
