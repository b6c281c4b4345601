import type { Severity } from '../../protocol/reviews.ts';
import type { EarlierFinding, EarlierReview } from '../types.ts';
import type { GitHub } from './client.ts';
import { findingIn, isSummary, summaryIn, type Recorded, type Summary } from './markers.ts';
import { getPull, pullPath, repositoryPath, type PullAddress } from './pulls.ts';

export interface Comment {
  id: number;
  body: string;
  html_url: string;
  /** Null once the account has been deleted. */
  user: { id: number } | null;
}

export interface InlineComment extends Comment {
  in_reply_to_id?: number;
  /** GitHub moves these on with each push. `line` is the last one, and null once the comment's code has changed. */
  commit_id: string;
  line?: number | null;
}

/** A finding that is on the pull request: in a comment of its own, or else in the summary. */
export interface Known {
  finding: Recorded;
  comment?: InlineComment | undefined;
}

export interface Posted {
  known: Known[];
  summaryComment: Comment | undefined;
  summary: Summary | undefined;
}

export interface Earlier extends EarlierReview {
  findings: (EarlierFinding & { severity: Severity })[];
}

export const commentsPath = ({ repository, number }: PullAddress): string =>
  `${repositoryPath(repository)}/issues/${number}/comments`;

export async function readInline(github: GitHub, pull: PullAddress, account: number): Promise<Known[]> {
  const comments = await github.list<InlineComment>(`${pullPath(pull)}/comments`);
  return comments.flatMap((comment) => {
    const finding = comment.user?.id === account && !comment.in_reply_to_id && findingIn(comment.body);
    return finding ? [{ finding, comment }] : [];
  });
}

/** What `account` has posted. A marker in anyone else's comment is only text. */
export async function readPosted(github: GitHub, pull: PullAddress, account: number): Promise<Posted> {
  const comments = await github.list<Comment>(commentsPath(pull));
  const summaryComment = comments.find(({ user, body }) => user?.id === account && isSummary(body));
  const summary = summaryComment && summaryIn(summaryComment.body);
  const others = (summary?.findings ?? []).map((finding) => ({ finding }));
  return { known: [...(await readInline(github, pull, account)), ...others], summaryComment, summary };
}

export const isOpen = ({ finding }: Known): boolean => finding.fixedIn === undefined;

/** What the next review of this pull request goes on from. */
export async function readEarlier(github: GitHub, pull: PullAddress): Promise<Earlier | undefined> {
  const { known, summary } = await readPosted(github, pull, await github.accountId());
  const findings = known.filter(isOpen).map(({ finding, comment }) => {
    const { id, path, severity, title, body, code, line, endLine = line } = finding;
    return { id, path, severity, title, body, code, line: comment?.line ? comment.line - (endLine - line) : line };
  });
  if (!summary && findings.length === 0) return undefined;
  // Against another branch, the same commits are another change.
  const isSameChange = summary && summary.base === (await getPull(github, pull)).base.ref;
  return { head: isSameChange ? summary.head : undefined, findings, unreviewed: summary?.unreviewed };
}
