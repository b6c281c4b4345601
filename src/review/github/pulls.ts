import { BulkheadError } from '../../protocol/errors.ts';
import type { GitHub } from './client.ts';

export interface PullAddress {
  /** `owner/name`. */
  repository: string;
  number: number;
}

/** The fields that we use of GitHub's pull request, in the API and in webhooks. */
export interface Pull {
  number: number;
  state: 'open' | 'closed';
  draft: boolean;
  title: string;
  body: string | null;
  html_url: string;
  updated_at: string;
  base: { ref: string; sha: string; repo: { full_name: string; clone_url: string } };
  /** `repo` is null once a fork has been deleted. */
  head: { ref: string; sha: string; repo: { full_name: string } | null };
}

/** The start of the API's paths for `owner/name`. */
export function repositoryPath(repository: string): string {
  if (/^[\w-]+\/(?!\.\.?$)[\w.-]+$/.test(repository)) return `/repos/${repository}`;
  throw new BulkheadError('invalid_request', `"${repository}" does not name a GitHub repository, as owner/name does.`);
}

export const pullPath = ({ repository, number }: PullAddress): string =>
  `${repositoryPath(repository)}/pulls/${number}`;

export const getPull = (github: GitHub, pull: PullAddress): Promise<Pull> => github.request('GET', pullPath(pull));
