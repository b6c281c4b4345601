import type { Severity } from '../../protocol/reviews.ts';
import { count } from '../formats/text.ts';
import type { GitHub } from './client.ts';
import type { Known } from './earlier.ts';
import { isRefusal } from './errors.ts';
import { clip, codeBlock, safeLine, safeMarkdown } from './markdown.ts';
import { findingMarker, withoutMarker, type Recorded } from './markers.ts';
import { pullPath, repositoryPath, type PullAddress } from './pulls.ts';

/** GitHub states no limit, but times out on much larger reviews. The rest go in the summary. */
const MAX_COMMENTS = 100;
const MAX_SUGGESTION_LENGTH = 15_000;
/** Enough to remind the next reviewer. */
const REMEMBERED_BODY_LENGTH = 500;
const FIXED = '**Fixed** in ';

export const SEVERITY_LABELS: Record<Severity, string> = { high: '**High**', medium: '**Medium**', low: '**Low**' };

const markerOf = (finding: Recorded): string =>
  findingMarker({ ...finding, body: clip(finding.body, REMEMBERED_BODY_LENGTH) });

function draft(finding: Recorded) {
  const { path, line, endLine = line, severity, title, body, suggestion } = finding;
  // A suggestion is whole or absent: part of one would break the file.
  const applies = suggestion !== undefined && suggestion.length <= MAX_SUGGESTION_LENGTH;
  const parts = [
    `${SEVERITY_LABELS[severity]} · ${safeLine(title)}`,
    safeMarkdown(body),
    applies && codeBlock(suggestion, 'suggestion'),
  ];
  const range = endLine > line && { start_line: line, start_side: 'RIGHT' };
  return { path, line: endLine, side: 'RIGHT', ...range, body: markerOf(finding) + parts.filter(Boolean).join('\n\n') };
}

/** Resolves with false if GitHub refuses the comments, which it does to all of them for the fault of one. */
async function trySubmit(github: GitHub, pull: PullAddress, findings: Recorded[]): Promise<boolean> {
  const [first] = findings;
  if (!first) return false;
  try {
    await github.request('POST', `${pullPath(pull)}/reviews`, {
      commit_id: first.head,
      event: 'COMMENT',
      body: `Bulkhead has ${count(findings.length, 'comment')} on ${first.head}.`,
      comments: findings.map(draft),
    });
    return true;
  } catch (error) {
    if (isRefusal(error, 422)) return false;
    throw error;
  }
}

/** GitHub's diff can differ from git's: it has none for a large file, and may find other renames. */
async function onGitHubsDiff(github: GitHub, pull: PullAddress, findings: Recorded[]): Promise<Recorded[]> {
  const files = await github
    .list<{ filename: string; patch?: string }>(`${pullPath(pull)}/files`)
    .catch((error: unknown) => (isRefusal(error, 422) ? [] : Promise.reject(error)));
  const patches = new Map(files.map(({ filename, patch }) => [filename, patch]));
  return findings.filter(({ path, line, endLine = line }) =>
    (patches.get(path) ?? '')
      .matchAll(/(?:^|\n)@@ \S+ \+(\d+)(?:,(\d+))? @@/g)
      .some(([, start, length = 1]) => line >= Number(start) && endLine < Number(start) + Number(length)),
  );
}

/** Makes one review, with as many of the findings as GitHub takes. Resolves with whether it made one. */
export async function submitReview(github: GitHub, pull: PullAddress, findings: Recorded[]): Promise<boolean> {
  if (findings.length === 0) return false;
  if (await trySubmit(github, pull, findings.slice(0, MAX_COMMENTS))) return true;
  return trySubmit(github, pull, (await onGitHubsDiff(github, pull, findings)).slice(0, MAX_COMMENTS));
}

/** Brings a comment's marker up to date, and says so in it if its finding is fixed. */
export async function updateComment(github: GitHub, pull: PullAddress, { finding, comment }: Known): Promise<void> {
  if (!comment) return;
  const note = finding.fixedIn ? `${FIXED}${finding.fixedIn}.\n\n` : '';
  const body = markerOf(finding) + note + withoutMarker(comment.body);
  if (body === comment.body) return;
  try {
    await github.request('PATCH', `${repositoryPath(pull.repository)}/pulls/comments/${comment.id}`, { body });
  } catch (error) {
    // Someone has just deleted it.
    if (!isRefusal(error, 404)) throw error;
  }
}
