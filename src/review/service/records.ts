import type { ErrorBody } from '../../protocol/errors.ts';
import type { NewReview, PullRequest, ReviewJob } from '../../protocol/review-jobs.ts';
import type { ReviewReport } from '../../protocol/reviews.ts';
import type { ReviewOutline, ReviewRow } from '../../store/reviews.ts';
import type { PullAddress } from '../github/pulls.ts';
import type { Review } from '../types.ts';

export type StoredRequest = Omit<NewReview, 'idempotencyKey'> & {
  installation?: number | undefined;
  /** It was started in order to answer a comment. */
  asked?: boolean;
};

/** A pull request, and the installation that reaches it unless it names a secret. */
export type PullTarget = Pick<StoredRequest, 'installation'> & { pullRequest: PullRequest };

export const requestOf = (row: ReviewOutline): StoredRequest => JSON.parse(row.request) as StoredRequest;

/** Of the review of a pull request. */
export const targetOf = (row: ReviewOutline): PullTarget => requestOf(row) as PullTarget;

/** Only the App hears of replies. */
export const isForReplies = ({ installation, post, asked }: StoredRequest): boolean =>
  installation !== undefined && (post || asked === true);

export const reviewersOf = (row: ReviewOutline): Review['conversations'] =>
  JSON.parse(row.conversations) as Review['conversations'];

/** Names a pull request. It is also the lane of all jobs that write there, so that they take turns. */
export const subjectOf = ({ repository, number }: PullAddress): string => `${repository.toLowerCase()}#${number}`;

export function toReviewJob(row: ReviewOutline & Partial<Pick<ReviewRow, 'report'>>): ReviewJob {
  const { asked: _asked, ...request } = requestOf(row);
  return {
    id: row.id,
    state: row.state,
    ...request,
    head: row.head,
    report: row.report ? (JSON.parse(row.report) as ReviewReport) : undefined,
    error: row.error ? (JSON.parse(row.error) as ErrorBody) : undefined,
    conversations: reviewersOf(row).map(({ key: { agent, id } }) => ({ agent, id })),
    createdAt: row.created_at,
    updatedAt: row.updated_at,
  };
}
