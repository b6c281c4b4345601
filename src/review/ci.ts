import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { CheckoutSource, ReviewRequest } from './types.ts';

/** What a CI job is about. */
export type CiContext = Partial<Pick<ReviewRequest, 'base' | 'head' | 'headRef' | 'title' | 'description'>> &
  Pick<CheckoutSource, 'credentials'>;

const Text = z
  .string()
  .nullish()
  .transform((text) => text || undefined);
const Side = z.object({ sha: Text }).optional();

const ActionsEvent = z.object({
  pull_request: z.object({ number: z.int().optional(), title: Text, body: Text, base: Side, head: Side }).optional(),
  merge_group: z.object({ base_sha: Text, head_sha: Text }).optional(),
  repository: z.object({ default_branch: Text }).optional(),
  before: Text,
});

/** A push to the default branch is compared with what was there before, and any other with that branch. */
function baseOfPush(branch: string | undefined, defaultBranch: string | undefined, before: string | undefined) {
  if (!defaultBranch) return undefined;
  if (branch !== defaultBranch) return `origin/${defaultBranch}`;
  // Zeros stand for no commit.
  return before && /[^0]/.test(before) ? before : 'HEAD~1';
}

async function readEvent(path: string | undefined): Promise<unknown> {
  try {
    return path ? JSON.parse(await readFile(path, 'utf8')) : {};
  } catch (error) {
    throw new BulkheadError('invalid_request', `GITHUB_EVENT_PATH cannot be read: ${(error as Error).message}.`);
  }
}

async function inActions(env: NodeJS.ProcessEnv): Promise<CiContext> {
  const event = validate(ActionsEvent, await readEvent(env.GITHUB_EVENT_PATH), 'event in GITHUB_EVENT_PATH');
  const { pull_request: pull, merge_group: group } = event;
  const target = env.GITHUB_BASE_REF ? `origin/${env.GITHUB_BASE_REF}` : undefined;
  const token = env.GITHUB_TOKEN;
  return {
    base:
      pull?.base?.sha ??
      group?.base_sha ??
      target ??
      baseOfPush(env.GITHUB_REF_NAME, event.repository?.default_branch, event.before),
    // What is checked out is a trial merge, or the base.
    head: pull?.head?.sha ?? group?.head_sha,
    headRef: pull?.number ? `refs/pull/${pull.number}/head` : undefined,
    title: pull?.title,
    description: pull?.body,
    credentials: token ? { url: env.GITHUB_SERVER_URL || 'https://github.com', token } : undefined,
  };
}

function inGitLab(env: NodeJS.ProcessEnv): CiContext {
  const of = (name: string): string | undefined => env[`CI_MERGE_REQUEST_${name}`] || undefined;
  const target = of('TARGET_BRANCH_NAME');
  const { CI_SERVER_URL: url, CI_JOB_TOKEN: token } = env;
  return {
    // The two branches' commits are set only where a trial merge is checked out.
    base:
      of('TARGET_BRANCH_SHA') ??
      of('DIFF_BASE_SHA') ??
      (target ? `origin/${target}` : baseOfPush(env.CI_COMMIT_BRANCH, env.CI_DEFAULT_BRANCH, env.CI_COMMIT_BEFORE_SHA)),
    head: of('SOURCE_BRANCH_SHA'),
    headRef: of('REF_PATH'),
    title: of('TITLE'),
    description: of('DESCRIPTION'),
    credentials: url && token ? { url, token: `gitlab-ci-token:${token}` } : undefined,
  };
}

export async function readCiContext(env: NodeJS.ProcessEnv): Promise<CiContext> {
  if (env.GITHUB_ACTIONS || env.GITHUB_EVENT_PATH || env.GITHUB_BASE_REF) return inActions(env);
  return inGitLab(env);
}
