import { isAtLeast, type ReviewReport, type Severity } from '../../protocol/reviews.ts';
import { whyIncomplete } from '../formats/text.ts';
import { setCheck, type Check } from './check.ts';
import type { GitHub } from './client.ts';
import { commentsPath, isOpen, readInline, readPosted, type Comment, type Known } from './earlier.ts';
import { submitReview, updateComment } from './inline.ts';
import type { Recorded } from './markers.ts';
import { getPull, repositoryPath, type PullAddress } from './pulls.ts';
import { reconcile, type Reconciled } from './reconcile.ts';
import { headline, summaryBody } from './summary.ts';

export interface PostOptions {
  /** The check run fails while a finding of this severity or more is open, whichever push it came with. */
  failOn?: Severity | undefined;
}

export type PostResult =
  /** The pull request is closed, or has another head or base. Nothing was written. */
  { outcome: 'outdated' } | { outcome: 'posted'; url: string; open: Recorded[]; hasCheck: boolean };

/** The fresh findings as they are now known: with an inline comment each, or else bound for the summary. */
async function postFresh(github: GitHub, pull: PullAddress, account: number, state: Reconciled): Promise<Known[]> {
  const { key, fresh, known } = state;
  // A report gets one review. What an earlier attempt left out of it belongs in the summary.
  const hasReview = known.some((one) => one.comment && isOpen(one) && one.finding.report === key);
  const wanted = hasReview ? [] : fresh.filter(({ inline }) => inline).map(({ finding }) => finding);
  const inline = (await submitReview(github, pull, wanted)) ? await readInline(github, pull, account) : [];
  const byId = new Map(inline.filter(isOpen).map((one) => [one.finding.id, one]));
  return fresh.map(({ finding }) => byId.get(finding.id) ?? { finding });
}

async function writeSummary(github: GitHub, pull: PullAddress, old: Comment | undefined, body: string) {
  if (old?.body === body) return old;
  return old
    ? github.request<Comment>('PATCH', `${repositoryPath(pull.repository)}/issues/comments/${old.id}`, { body })
    : github.request<Comment>('POST', commentsPath(pull), { body });
}

function conclusionOf(report: ReviewReport, open: Recorded[], { failOn }: PostOptions): Check['conclusion'] {
  const isIncomplete = whyIncomplete(report) !== undefined;
  if (report.error || (failOn && (isIncomplete || open.some(({ severity }) => isAtLeast(severity, failOn)))))
    return 'failure';
  return isIncomplete || open.length > 0 ? 'neutral' : 'success';
}

/**
 * Brings a pull request up to date with a report. It reads what is there and writes what is missing, so after any
 * failure it can be run again from the start. Run one at a time for a pull request.
 */
export async function postReview(
  github: GitHub,
  pull: PullAddress,
  report: ReviewReport,
  options: PostOptions = {},
): Promise<PostResult> {
  const account = await github.accountId();
  const posted = await readPosted(github, pull, account);
  const { state: pullState, head, base } = await getPull(github, pull);
  if (pullState !== 'open' || head.sha !== report.head || base.ref !== (report.baseBranch ?? base.ref))
    return { outcome: 'outdated' };

  const state = reconcile(posted.known, report);
  const known = [...state.known, ...(await postFresh(github, pull, account, state))];
  for (const [at, one] of state.known.entries()) if (one !== posted.known[at]) await updateComment(github, pull, one);

  // The summary records the head as reviewed, so it comes after all that a later review would not make up for.
  const body = summaryBody(report, known, posted.summary);
  const summary = await writeSummary(github, pull, posted.summaryComment, body);
  const open = known.filter(isOpen).map(({ finding }) => finding);
  const hasCheck = await setCheck(github, pull, report.head, {
    conclusion: conclusionOf(report, open, options),
    title: whyIncomplete(report) ? 'The review is incomplete' : headline(open),
    summary: `See the [summary](${summary.html_url}) on the pull request.`,
  });
  return { outcome: 'posted', url: summary.html_url, open, hasCheck };
}
