import { z } from 'zod';
import { Caps } from './budgets.ts';
import { Id, IdempotencyKey, Name, textWithoutNul, Time, VariableName } from './common.ts';
import type { ErrorBody } from './errors.ts';
import { AnyCaseSeverity, ReviewReport } from './reviews.ts';
import { GitSource } from './sandboxes.ts';

const Ref = textWithoutNul(256).min(1);

/** What an installation of the App chooses once, and a request each time. */
export const reviewChoices = {
  model: z.string().min(1).max(256).optional().describe("Default: the rules' model, or else the operator's"),
  budget: Caps.optional().describe('The most that one review may spend'),
  failOn: AnyCaseSeverity.optional().describe('Fail the check run on a finding of this severity or above'),
};

const GitChange = z.strictObject({
  url: GitSource.shape.url,
  secret: GitSource.shape.secret,
  base: Ref.optional().describe("A branch, tag, ref or commit id. Default: the remote's HEAD"),
  head: Ref,
});

const PullRequest = z
  .strictObject({
    repository: z
      .string()
      .max(200)
      .regex(/^[\w-]+\/(?!\.\.?$)[\w.-]+$/, 'must be like owner/name'),
    number: z.int().min(1),
    secret: VariableName.optional().describe(
      "The secret that holds a token. Default: the tenant's installation of the App",
    ),
    apiUrl: GitSource.shape.url.optional().describe('With `secret`, for an Enterprise Server: https://HOST/api/v3'),
  })
  .refine(({ secret, apiUrl }) => secret !== undefined || apiUrl === undefined, 'apiUrl needs a secret');
export type PullRequest = z.infer<typeof PullRequest>;

const requestFields = {
  git: GitChange.optional(),
  pullRequest: PullRequest.optional(),
  post: z.boolean().default(false).describe('Post the review on the pull request'),
  message: z.string().max(32_768).optional().describe('More instructions for the reviewer'),
  secondPass: z.boolean().optional().describe("Try to refute each finding. Default: the rules' choice"),
  ...reviewChoices,
};

export const NewReview = z
  .strictObject({
    ...requestFields,
    idempotencyKey: IdempotencyKey.optional().describe('A repeat with this key returns the first review'),
  })
  .refine(({ git, pullRequest }) => !git !== !pullRequest, 'give either git or pullRequest')
  .refine(({ post, pullRequest }) => !post || pullRequest, 'only a pullRequest can be posted on')
  .refine(({ post, failOn }) => post || !failOn, 'failOn needs post, since it is about the check run');
export type NewReview = z.infer<typeof NewReview>;

export const ReviewState = z.enum(['queued', 'running', 'posting', 'completed', 'failed', 'aborted']);
export type ReviewState = z.infer<typeof ReviewState>;

export const UNFINISHED: readonly ReviewState[] = ['queued', 'running', 'posting'];

export const ReviewJob = z.object({
  id: Id,
  state: ReviewState,
  ...requestFields,
  installation: z.int().optional().describe('Of the App, if its tokens are used'),
  head: z.string().nullable().describe('The commit, once it is known'),
  report: ReviewReport.optional().describe('Once the reviewers have finished. Not in a list'),
  error: z.custom<ErrorBody>().optional().describe('Why it failed or was aborted'),
  conversations: z
    .array(z.object({ agent: Name, id: z.string() }))
    .describe("The reviewers' conversations, while they are kept for replies"),
  createdAt: Time,
  updatedAt: Time,
});
export type ReviewJob = z.infer<typeof ReviewJob>;
