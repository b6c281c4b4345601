import { existsSync } from 'node:fs';
import type { SingleRun, StartedRun } from '../control-plane/single-run.ts';
import { standaloneConfig } from '../control-plane/standalone.ts';
import { createAddressGuard } from '../platform/address-guard.ts';
import { validate } from '../protocol/common.ts';
import { BulkheadError, isErrorOf } from '../protocol/errors.ts';
import { NewPullRequest, type PullRequest } from '../protocol/pull-requests.ts';
import { readHead, watchCheckout } from '../review/fix/checkout.ts';
import { Proposal } from '../review/fix/proposal.ts';
import { stageWorkspace } from '../review/fix/workspace.ts';
import { cloneUrlOf, locateCheckout, tokenVariable } from '../review/github/locate.ts';
import { clip, inlineCode, safeMarkdown } from '../review/github/markdown.ts';
import { maskingWhatLooksSecret } from '../tenants/policy.ts';
import type { Afterwards } from './activity.ts';
import type { FixOptions } from './run-fix-options.ts';
import { inert } from './terminal.ts';

const TITLE_LENGTH = 72;

export interface Proposer {
  /** The run, set to work on the checkout's commit. */
  run: SingleRun;
  /** Opens the pull request, unless the agent changed nothing. */
  after(started: StartedRun): Afterwards;
}

function requestFrom({ message = '', env }: SingleRun, options: FixOptions): NewPullRequest {
  const firstLine = /\S.*/.exec(inert(message))?.[0].replaceAll('\t', ' ') ?? '';
  const { prTitle: title = clip(firstLine, TITLE_LENGTH), prBranch: branch, prBase: base, prDraft: draft } = options;
  const { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email } = env;
  const author = name && email ? { name, email } : undefined;
  return validate(NewPullRequest, { title, branch, base, draft, author }, 'pull request');
}

/** The user is the operator, so the GitHub that they name may be on a private network. */
function allowing(env: SingleRun['env'], urls: string[]): SingleRun['env'] {
  const hosts = [env.BULKHEAD_ALLOW_PRIVATE_HOSTS, ...urls.map((url) => new URL(url).host)];
  return { ...env, BULKHEAD_ALLOW_PRIVATE_HOSTS: hosts.filter(Boolean).join() };
}

/** Not only those that were passed on, since a module can name any, and `local` can read them all. */
function secretsIn(env: SingleRun['env']): Map<string, string> {
  const given = Object.entries(env).flatMap(([name, value]): [string, string][] =>
    // Neither an author's name nor the path of a key is a secret.
    value && !/AUTHOR(?!IZ)/i.test(name) && !existsSync(value) ? [[name, value]] : [],
  );
  const { secrets } = maskingWhatLooksSecret({ env: Object.fromEntries(given), secrets: [] });
  return new Map(given.filter(([, value]) => secrets.includes(value)));
}

/** Checks all that can be checked before a model has cost anything, and learns all that it needs from `.git`. */
export async function openProposer(
  run: SingleRun,
  options: FixOptions,
  cleanUp: AsyncDisposableStack,
): Promise<Proposer> {
  const { folder, signal, provider, module, variables } = run;
  const refusal = (message: string) => new BulkheadError('invalid_request', message);
  if (module && !provider) throw refusal('With a module, --pr needs --sandbox.');
  const secret = tokenVariable(run.env, '--pr');
  const token = run.env[secret]!.trim();
  if (Object.values(variables.env).some((value) => value.includes(token)))
    throw refusal(`With --pr, --pass-env cannot give the sandbox the token in ${secret}.`);
  const request = requestFrom(run, options);

  const hosted = await locateCheckout(folder, run.env, signal);
  const env = allowing(run.env, [hosted.serverUrl, hosted.apiUrl]);
  const guard = createAddressGuard(standaloneConfig(env));
  const head = await readHead({ folder, env }, signal);
  const { branch, base } = request;
  const wanted = { hosted, token, secrets: secretsIn(run.env), guard, ...head, branch, base, signal };
  const proposal = await Proposal.start(wanted, cleanUp).catch((error: unknown) => {
    if (!isErrorOf(error, 'git_ref_not_found') || !error.message.includes(head.parent)) throw error;
    throw refusal(`${hosted.repository} does not have the checkout's commit, ${head.parent}. Push it first.`);
  });
  const stageCheckout = provider === 'local' ? await watchCheckout({ folder, env }, proposal) : undefined;

  async function propose(started: StartedRun, reply: string): Promise<PullRequest | null> {
    if (stageCheckout) await stageCheckout();
    else {
      const target = await started.workspace();
      if (!target) return null;
      await stageWorkspace(proposal, started.opened, target);
    }
    const body = [safeMarkdown(reply), options.verify && `${inlineCode(clip(options.verify, 500))} passed.`];
    return proposal
      .open({ ...request, body: body.filter(Boolean).join('\n\n') })
      .catch((error: unknown) => (isErrorOf(error, 'no_changes') ? null : Promise.reject(error)));
  }

  const after: Proposer['after'] = (started) => async (reply) => {
    try {
      const pullRequest = await propose(started, reply);
      console.error(pullRequest ? `Opened ${inert(pullRequest.url)}` : 'No file changed, so there is no pull request.');
      return { pullRequest };
    } catch (error) {
      if (signal.aborted)
        return { outcome: 'aborted', error: new BulkheadError('submission_aborted', 'The run was aborted.') };
      if (!(error instanceof BulkheadError)) throw error;
      const kept = stageCheckout
        ? 'The changes are in the checkout.'
        : `--id ${run.id} goes on with the changed files.`;
      return { outcome: 'failed', error: { ...error.toJSON(), details: `${error.details} ${kept}`.trim() } };
    }
  };

  const source = { git: { url: cloneUrlOf(hosted), ref: head.parent, secret } };
  return { after, run: stageCheckout ? run : { ...run, env, source } };
}
