import { BulkheadError } from '../protocol/errors.ts';
import type { Skipped } from '../protocol/reviews.ts';
import { whatIsNew } from './earlier.ts';
import { findMergeBase, resolveCommit, resolveHead } from './git/commits.ts';
import { diffCommits } from './git/diff.ts';
import type { Repository } from './git/repository.ts';
import { storeHead } from './git/snapshot.ts';
import type { Briefing } from './prompts.ts';
import { readRules, type Rules } from './rules.ts';
import { findSkipped } from './skip.ts';
import { splitChange, type Share } from './split.ts';
import type { Change, Engine, ReviewRequest } from './types.ts';

/** All that a review needs from git. */
export interface Prepared extends Briefing {
  rules: Rules;
  model: string;
  shares: Share[];
  skipped: Map<string, Skipped['reason']>;
  /** The head's files. Undefined if nothing will look at them. */
  tree: string | undefined;
}

export async function readChange(
  repository: Repository,
  wanted: Pick<ReviewRequest, 'base' | 'head' | 'headRef'>,
): Promise<Change> {
  const base = await resolveCommit(repository, wanted.base);
  const head = await resolveHead(repository, wanted.head, wanted.headRef);
  const mergeBase = await findMergeBase(repository, base, head);
  await repository.complete([base, mergeBase, head]);
  return { base, mergeBase, head, files: await diffCommits(repository, mergeBase, head) };
}

export async function prepare({ runtime }: Engine, request: ReviewRequest, repository: Repository): Promise<Prepared> {
  const { git } = repository;
  const { earlier } = request;
  const change = await readChange(repository, request);
  const paths = change.files.map(({ path }) => path);
  const rules = await readRules(repository, change.base, paths);
  const model = request.model ?? rules.model ?? request.defaultModel;
  if (!model) {
    const details = "Set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a model.";
    throw new BulkheadError('model_key_missing', 'There is no model to review with.', { details });
  }

  const fresh = await whatIsNew(repository, change, earlier, rules);
  // Of the new ones, only a file that was taken back is not in the change.
  const everyFile = new Map([...(fresh ?? []), ...change.files].map((file) => [file.path, file]));
  const skipped = await findSkipped([...everyFile.values()], rules, git);
  const wanted = (fresh ?? change.files).filter(({ path }) => !skipped.has(path));
  const { shares, leftOut } = splitChange(wanted, rules);
  for (const path of leftOut) skipped.set(path, 'budget');

  const needsFiles = shares.length > 0 || earlier?.findings.length;
  const tree = needsFiles
    ? await runtime.trees.write(request.tenant, (trees) => storeHead(repository, change, trees))
    : undefined;
  return { request, change, since: fresh && earlier?.head, rules, model, shares, skipped, tree };
}
