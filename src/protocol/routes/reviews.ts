import { z } from 'zod';
import { Id, pageOf, PageQuery, queryWaitMs } from '../common.ts';
import { NewReview, ReviewJob, ReviewState } from '../review-jobs.ts';
import { defineRoute } from './route.ts';

const path = '/v1/reviews/{review}';
const params = z.object({ review: Id });
const reads = { method: 'GET', access: 'reviews:read', status: 200 } as const;

export const reviewRoutes = {
  createReview: defineRoute({
    method: 'POST',
    path: '/v1/reviews',
    summary: 'Start a review of a change in a repository, or of a GitHub pull request',
    access: 'reviews:write',
    body: NewReview,
    status: 202,
    reply: ReviewJob.omit({ report: true, error: true }),
  }),
  listReviews: defineRoute({
    ...reads,
    path: '/v1/reviews',
    summary: 'List reviews, newest first, without their reports',
    query: PageQuery.extend({ state: ReviewState.optional() }),
    reply: pageOf(ReviewJob),
  }),
  getReview: defineRoute({
    ...reads,
    path,
    params,
    summary: "Read a review's state and report",
    query: z.object({ waitMs: queryWaitMs.default(0).describe('Wait up to this long for it to end') }),
    reply: ReviewJob,
  }),
  diffReview: defineRoute({
    ...reads,
    path: `${path}/diff`,
    params,
    summary: 'The change that was reviewed, as a patch to read. Empty until there is a report',
    replyTypes: ['text/x-diff'],
  }),
  abortReview: defineRoute({
    method: 'POST',
    path: `${path}/abort`,
    params,
    summary: 'Abort a review',
    access: 'reviews:write',
    status: 200,
    reply: z.object({ aborted: z.boolean() }),
  }),
};
