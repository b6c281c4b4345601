import { hash } from 'node:crypto';
import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { AddressGuard } from '../../platform/address-guard.ts';
import { isRefName } from '../../platform/git-names.ts';
import { GitRemote } from '../../platform/git-remote.ts';
import { createRepository, GitExitError, runGit, type GitOptions } from '../../platform/git.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { NewPullRequest, PullRequest } from '../../protocol/pull-requests.ts';
import { defaultBranch, fetchRef } from '../../runtime/workspaces/git/fetch.ts';
import { DEFAULT_LIMITS } from '../../runtime/workspaces/git/limits.ts';
import { GitHub } from '../github/client.ts';
import { cloneUrlOf, type Hosted } from '../github/locate.ts';
import { openPull } from '../github/pulls.ts';
import { checkForSecrets } from './secrets.ts';

const DEFAULT_AUTHOR = { name: 'Bulkhead', email: 'noreply@bulkhead.invalid' };

export interface ProposalOptions extends Pick<NewPullRequest, 'branch' | 'base'> {
  hosted: Hosted;
  token: string;
  /** By name: the values that no file may publish. */
  secrets: ReadonlyMap<string, string>;
  guard: AddressGuard;
  /** The commit that the files began as, and the ref that it was found by. */
  parent: string;
  ref: string | undefined;
  signal: AbortSignal;
}

export type Wording = Pick<NewPullRequest, 'title' | 'body' | 'draft' | 'author'>;

function checkBranch(name: string | undefined): void {
  if (name === undefined || (isRefName(name) && name !== 'HEAD' && !name.startsWith('refs/'))) return;
  throw new BulkheadError('invalid_request', `"${name}" is not a name that a branch can have.`);
}

function explainPush(cause: unknown, url: string): unknown {
  if (isErrorOf(cause, 'git_auth_failed')) {
    const details = "Check that it has write access to the repository's contents.";
    return new BulkheadError('git_auth_failed', `The token may not push to ${url}.`, { details, cause });
  }
  if (!(cause instanceof GitExitError)) return cause;
  const reason = /\[(?:remote )?rejected\].*?\((.{1,300})\)$/m.exec(cause.message)?.[1] ?? 'git gave no reason';
  return new BulkheadError('github_refused', `${url} refused the push: ${reason}.`, { cause });
}

/**
 * A change on its way to a pull request. It is put together in the index of a scratch repository, which has the parent
 * commit from the remote and nothing from the agent's `.git`, so no hook or setting of the agent's comes into play.
 */
export class Proposal {
  readonly parent: string;
  readonly git: GitOptions;
  readonly #options: ProposalOptions;
  readonly #remote: GitRemote;
  #base!: string;

  private constructor(options: ProposalOptions, repository: string) {
    this.parent = options.parent;
    this.git = { repository, signal: options.signal };
    this.#options = options;
    this.#remote = new GitRemote(options.guard, cloneUrlOf(options.hosted), options.token);
  }

  /** Rejects unless the remote has the parent and the base, and the token may push. */
  static async start(options: ProposalOptions, cleanUp: AsyncDisposableStack): Promise<Proposal> {
    for (const name of [options.branch, options.base]) checkBranch(name);
    const { path } = cleanUp.use(await mkdtempDisposable(join(tmpdir(), 'bulkhead-pull-request-')));
    await createRepository(path);
    const proposal = new Proposal(options, path);
    proposal.#base = await proposal.#findBase();
    await fetchRef(proposal.#remote, options.parent, 1, proposal.git, DEFAULT_LIMITS);
    await proposal.#push(options.parent, `bulkhead/${options.parent}`, '--dry-run');
    return proposal;
  }

  /** Proposes what is in the index. With the same files, it finishes what an earlier attempt began. */
  async open({ title, body, draft, author = DEFAULT_AUTHOR }: Wording): Promise<PullRequest> {
    const { hosted, token, secrets, guard, signal, parent } = this.#options;
    const tree = await this.#run(['write-tree']);
    if (tree === (await this.#run(['rev-parse', `${parent}^{tree}`])))
      throw new BulkheadError('no_changes', `No file differs from ${parent}, so there is no pull request to open.`);
    await checkForSecrets(secrets, { tree, parent }, this.git);
    const branch = this.#options.branch ?? `bulkhead/${hash('sha256', parent + tree).slice(0, 12)}`;
    const config = { 'user.name': author.name, 'user.email': author.email };
    const made = await this.#run(['commit-tree', '-p', parent, tree], { config, stdin: `${title}\n` });
    const commit = await this.#publish(made, tree, branch);

    const github = new GitHub({ apiUrl: hosted.apiUrl, token, signal, fetch: (url, init) => guard.fetch(url, init) });
    const place = { branch, base: this.#base, commit };
    const pull = await openPull(github, hosted.repository, { ...place, title, body, draft }, signal);
    return { number: pull.number, url: pull.html_url, ...place };
  }

  async #run(args: string[], options?: Partial<GitOptions>): Promise<string> {
    return (await runGit(args, { ...this.git, ...options })).trim();
  }

  async #hasBranch(name: string): Promise<boolean> {
    const ref = `refs/heads/${name}`;
    return (await this.#remote.run(['ls-remote', '--heads', 'origin', ref], this.git)).includes(`\t${ref}\n`);
  }

  async #findBase(): Promise<string> {
    const { base, ref } = this.#options;
    const wanted = base ?? ref?.replace(/^refs\/heads\//, '');
    if (wanted && (await this.#hasBranch(wanted))) return wanted;
    const found = base === undefined && (await defaultBranch(this.#remote, this.git));
    if (found) return found.slice('refs/heads/'.length);
    throw new BulkheadError(
      'git_ref_not_found',
      `The repository has no ${base ? `branch "${base}"` : 'default branch'}.`,
    );
  }

  async #push(commit: string, branch: string, option: string): Promise<void> {
    // Without this, git sends the parent's files again if the base has moved on.
    const git = { ...this.git, config: { 'push.negotiate': 'true' } };
    try {
      await this.#remote.run(['push', option, 'origin', `${commit}:refs/heads/${branch}`], git);
    } catch (cause) {
      throw explainPush(cause, this.#remote.url);
    }
  }

  /** Resolves with the branch's commit: this one, or an earlier attempt's of the same change. */
  async #publish(commit: string, tree: string, branch: string): Promise<string> {
    try {
      // An empty lease lets the push create the branch, and never move one.
      await this.#push(commit, branch, `--force-with-lease=refs/heads/${branch}:`);
      return commit;
    } catch (error) {
      if (!(await this.#hasBranch(branch))) throw error;
    }
    const found = await fetchRef(this.#remote, `refs/heads/${branch}`, 1, this.git, DEFAULT_LIMITS);
    const content = await this.#run(['cat-file', 'commit', found.commit]);
    if (content.startsWith(`tree ${tree}\nparent ${this.parent}\nauthor `)) return found.commit;
    throw new BulkheadError('branch_exists', `The branch "${branch}" exists, and has other changes.`, {
      details: 'Choose another name.',
    });
  }
}
