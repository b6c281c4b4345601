import type { SingleReview } from '../control-plane/single-review.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { ReviewReport, Severity } from '../protocol/reviews.ts';
import { showInJob } from '../review/github/actions.ts';
import { GitHub } from '../review/github/client.ts';
import { readEarlier } from '../review/github/earlier.ts';
import { isRefusal } from '../review/github/errors.ts';
import { locateCheckout, tokenVariable } from '../review/github/locate.ts';
import { postReview } from '../review/github/post.ts';
import { getPull } from '../review/github/pulls.ts';
import { persistently } from '../review/github/retry.ts';
import { headline } from '../review/github/summary.ts';
import type { CheckoutSource } from '../review/types.ts';
import type { ReviewOptions } from './review.ts';
import { describeFailure, inert } from './terminal.ts';

export interface Poster {
  /** For the pull request as it now is, going on from the last review of it. */
  request: SingleReview;
  /** Resolves with the findings that are open, those of earlier pushes too. */
  post(report: ReviewReport): Promise<{ severity: Severity }[]>;
}

function pullNumber(given: string | undefined, headRef: string | undefined): number {
  const text = given?.trim().replace(/^#/, '') ?? /^refs\/pull\/(\d+)\//.exec(headRef ?? '')?.[1];
  if (text && /^[1-9]\d{0,9}$/.test(text)) return Number(text);
  const message =
    given === undefined
      ? "--post needs --pull NUMBER, except in a pull request's GitHub Actions job."
      : "--pull must be a pull request's number.";
  throw new BulkheadError('invalid_request', message);
}

/** Finds the pull request, so that a wrong number or token is reported before a model has cost anything. */
export async function openPoster(given: SingleReview, options: ReviewOptions, env: NodeJS.ProcessEnv): Promise<Poster> {
  const { signal } = given;
  const source = given.source as CheckoutSource;
  const token = env[tokenVariable(env, '--post')]!.trim();
  const number = pullNumber(options.pull, given.headRef);
  const { serverUrl, apiUrl, repository } = await locateCheckout(source.folder, env, signal);
  const github = new GitHub({ apiUrl, token, fetch, signal });
  const address = { repository, number };
  const { state, base, head, title, body } = await getPull(github, address);
  if (state !== 'open') throw new BulkheadError('invalid_request', `The pull request ${number} is closed.`);
  const earlier = await readEarlier(github, address);

  async function post(report: ReviewReport): Promise<{ severity: Severity }[]> {
    try {
      const result = await persistently(() => postReview(github, address, report, options), signal);
      if (result.outcome === 'posted') {
        console.error(`${headline(result.open)}: ${inert(result.url)}`);
        if (!result.hasCheck) console.error("There is no check run: that takes an App's or a job's checks: write.");
        return result.open;
      }
      console.error('Nothing was posted, since the pull request has been pushed to, given another base or closed.');
    } catch (error) {
      if (!isRefusal(error, 403) || !env.GITHUB_STEP_SUMMARY) throw error;
      // The job of a fork's pull request can only read, whatever its workflow asks for.
      console.error(inert((await showInJob(report, env.GITHUB_STEP_SUMMARY, describeFailure(error))).join('\n')));
    }
    return [...report.findings, ...(earlier?.findings ?? []).filter(({ id }) => !report.fixed.includes(id))];
  }

  const change = {
    base: options.base ?? base.sha,
    baseBranch: base.ref,
    head: head.sha,
    headRef: `refs/pull/${number}/head`,
  };
  const texts = { title, description: body ?? undefined };
  const credentials = { url: serverUrl, token };
  return { post, request: { ...given, ...change, ...texts, earlier, source: { ...source, credentials } } };
}
