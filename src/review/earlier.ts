import { BulkheadError } from '../protocol/errors.ts';
import type { Finding } from '../protocol/reviews.ts';
import type { ReadLines } from './anchor.ts';
import { findMergeBase, isCommitId, resolveCommit } from './git/commits.ts';
import { diffCommits } from './git/diff.ts';
import type { Repository } from './git/repository.ts';
import type { Rules } from './rules.ts';
import { findSkipped } from './skip.ts';
import type { Change, ChangedFile, EarlierFinding, EarlierReview, Hunk } from './types.ts';

/** The change as it was at an earlier head. Undefined if a force-push has left no trace of that. */
async function earlierChange(repository: Repository, base: string, head: string): Promise<ChangedFile[] | undefined> {
  if (!isCommitId(head)) return undefined;
  try {
    const mergeBase = await findMergeBase(repository, base, await resolveCommit(repository, head));
    await repository.complete([mergeBase, head]);
    return await diffCommits(repository, mergeBase, head);
  } catch (error) {
    const isGone = error instanceof BulkheadError && ['git_ref_not_found', 'invalid_request'].includes(error.type);
    if (isGone) return undefined;
    throw error;
  }
}

const textOf = ({ lines }: Hunk): string => lines.join('\n');

function newPartOf(now: ChangedFile, before: ChangedFile | undefined): ChangedFile[] {
  if (!before || before.newMode !== now.newMode || before.oldPath !== now.oldPath) return [now];
  if (before.oldId === now.oldId && before.newId === now.newId) return [];
  if (now.tooLarge || now.kind === 'binary') return [now];
  const unmatched = Map.groupBy(before.hunks, textOf);
  const hunks = now.hunks.filter((hunk) => !unmatched.get(textOf(hunk))?.pop());
  // A hunk that was taken back shows in no diff, but the rest may have relied on it.
  if (now.hunks.length < before.hunks.length) return [now];
  return hunks.length > 0 ? [{ ...now, hunks }] : [];
}

/**
 * The hunks that the earlier change did not have. Comparing the two changes, and not the two heads, leaves out what a
 * rebase or a merge from the base brought along. Undefined if there is no earlier change to compare with.
 */
export async function whatIsNew(
  repository: Repository,
  { base, head, files }: Change,
  earlier: EarlierReview | undefined,
  rules: Rules,
): Promise<ChangedFile[] | undefined> {
  const before = earlier?.head && (await earlierChange(repository, base, earlier.head));
  if (!before) return undefined;
  const reviewed = new Map(before.map((file) => [file.path, file]));
  const skipped = await findSkipped(before, rules, repository.git);
  for (const path of [...skipped.keys(), ...(earlier.unreviewed ?? [])]) reviewed.delete(path);
  const fresh = files.flatMap((file) => newPartOf(file, reviewed.get(file.path)));

  // A file that was taken back is in the change no more, but the rest may have relied on it.
  for (const { path } of files) reviewed.delete(path);
  if (reviewed.size === 0) return fresh;
  const steps = await diffCommits(repository, earlier.head!, head);
  return [...fresh, ...steps.filter(({ path }) => reviewed.has(path))];
}

const squeezed = (text: string): string => text.replaceAll(/\s+/g, '');

export interface Evidence {
  change: Change;
  /** The ids that a reviewer has called fixed. */
  claimed: Set<string>;
  reported: Finding[];
  /** Files whose new hunks nobody looked at. */
  unseen: Set<string>;
  read: ReadLines;
}

/** Fixed is what a reviewer says so of, and what has lost its code, unless it has been reported again. */
export async function findFixed(earlier: EarlierFinding[], evidence: Evidence): Promise<string[]> {
  const { change, claimed, reported, unseen, read } = evidence;
  const fixed: string[] = [];
  for (const { id, path: before, title, code } of earlier) {
    const path = change.files.find(({ oldPath }) => oldPath === before)?.path ?? before;
    // In another file, the same title means that the defect has moved, unless a reviewer says otherwise.
    if (reported.some((finding) => finding.title === title && (finding.path === path || !claimed.has(id)))) continue;
    const isGone = async () =>
      !!code && !unseen.has(path) && !squeezed((await read(path))?.join('') ?? '').includes(squeezed(code));
    if (claimed.has(id) || (await isGone())) fixed.push(id);
  }
  return fixed;
}
