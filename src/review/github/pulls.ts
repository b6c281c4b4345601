import { BulkheadError } from '../../protocol/errors.ts';
import type { NewPullRequest, PullRequest } from '../../protocol/pull-requests.ts';
import type { GitHub } from './client.ts';
import { isRefusal } from './errors.ts';
import { persistently } from './retry.ts';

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
  /** Null once the account has been deleted. */
  user: { login: string; type: string } | null;
  base: { ref: string; sha: string; repo: { full_name: string; clone_url: string; private: boolean } };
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

export async function mayWrite(github: GitHub, repository: string, login: string): Promise<boolean> {
  const path = `${repositoryPath(repository)}/collaborators/${encodeURIComponent(login)}/permission`;
  try {
    // GitHub reports `maintain`, and a custom role above `write`, as `write`.
    return ['admin', 'write'].includes((await github.request<{ permission: string }>('GET', path)).permission);
  } catch (error) {
    if (isRefusal(error, 404)) return false;
    throw error;
  }
}

type Wanted = Pick<NewPullRequest, 'title' | 'body' | 'draft'> & Pick<PullRequest, 'branch' | 'base' | 'commit'>;

/** Opens the pull request for a commit that is on its branch, unless there is one already. */
export function openPull(github: GitHub, repository: string, wanted: Wanted, signal: AbortSignal): Promise<Pull> {
  const { branch, commit, ...fields } = wanted;
  const path = `${repositoryPath(repository)}/pulls`;
  const query = new URLSearchParams({ state: 'all', head: `${repository.split('/')[0]}:${branch}`, base: fields.base });
  const find = async () =>
    (await github.list<Pull>(`${path}?${query.toString()}`)).find(({ head }) => head.sha === commit);
  const create = () =>
    github.request<Pull>('POST', path, { ...fields, head: branch }).catch(async (error: unknown) => {
      // Another attempt may have got there first.
      return (isRefusal(error, 422) && (await find())) || Promise.reject(error);
    });
  return persistently(async () => (await find()) ?? create(), signal);
}
