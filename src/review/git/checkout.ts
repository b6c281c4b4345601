import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { createRepository, GitExitError, runGit, type GitOptions } from '../../platform/git.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Remote } from '../../runtime/workspaces/git/fetch.ts';
import { DEFAULT_LIMITS, refused } from '../../runtime/workspaces/git/limits.ts';
import type { CheckoutSource } from '../types.ts';
import { pathLister } from './contents.ts';
import { asInput, FIRST_DEPTH, linesOf, type Repository } from './repository.ts';

/** What a CI runner leaves in a checkout so that it can fetch. None of these names a program. */
const CARRIED_SETTING = /^(http\.(.*\.)?(extraheader|proxy|sslcainfo)|url\..*\.insteadof)$/;

/** Even commands that only read would start a file monitor, or fetch an object that a partial clone lacks. */
const INERT_FLAGS = ['--no-pager', '-c', 'core.fsmonitor=false', '-c', 'safe.directory=*'];
const INERT_ENV = { GIT_ALLOW_PROTOCOL: '', GIT_NO_LAZY_FETCH: '1', GIT_NO_REPLACE_OBJECTS: '1', LC_ALL: 'C' };

/** A repository that borrows the objects in `objects`, and keeps those that it fetches to itself. */
export async function borrowObjects(objects: string) {
  const scratch = await mkdtempDisposable(join(tmpdir(), 'bulkhead-review-'));
  await createRepository(scratch.path);
  await mkdir(join(scratch.path, 'objects/info'));
  await writeFile(join(scratch.path, 'objects/info/alternates'), `${objects}\n`);
  return scratch;
}

/** Asks git about a checkout. Only for commands that read, and then nothing that its config names is run. */
export async function ask({ folder, env }: CheckoutSource, args: string[], signal: AbortSignal): Promise<string> {
  const options = { cwd: folder, env: { ...env, ...INERT_ENV }, signal };
  try {
    return (await promisify(execFile)('git', [...INERT_FLAGS, ...args], options)).stdout;
  } catch (error) {
    signal.throwIfAborted();
    const { code, stderr } = error as { code: string | number; stderr: string };
    if (code === 'ENOENT') throw new BulkheadError('git_unavailable', 'There is no git on the PATH.');
    // How `rev-parse --quiet` says that there is no such commit.
    if (code === 1) return '';
    throw new BulkheadError('git_repository_not_found', `Git cannot read a repository in ${folder}.`, {
      details: stderr.trim(),
    });
  }
}

function openRemote(source: CheckoutSource, settings: Map<string, string>, name: string, isPartial: boolean): Remote {
  const given = settings.get(`remote.${name}.url`)!;
  const config: Record<string, string> = {
    ...Object.fromEntries([...settings].filter(([key]) => CARRIED_SETTING.test(key))),
    ...(isPartial && { 'remote.origin.promisor': 'true', 'remote.origin.partialclonefilter': 'blob:none' }),
    'remote.origin.url': given.startsWith('.') ? resolve(source.folder, given) : given,
  };
  const password = URL.parse(given)?.password;
  const { credentials } = source;
  if (credentials && !password && !Object.keys(config).some((key) => key.endsWith('.extraheader'))) {
    const pair = credentials.token.includes(':') ? credentials.token : `x-access-token:${credentials.token}`;
    config[`http.${credentials.url}.extraheader`] = `Authorization: Basic ${btoa(pair)}`;
  }
  const secrets = [password, credentials?.token].filter((secret) => !!secret) as string[];
  return {
    run: (args, options) =>
      runGit(args, { ...options, config: { ...options.config, ...config }, asUser: source.env, secrets }),
  };
}

/** A tree that arrives may lack its blobs in turn, so this takes two rounds at most. */
async function fetchMissing(remote: Remote, commits: string[], git: GitOptions): Promise<void> {
  for (let round = 0; round < 2; round++) {
    const list = ['rev-list', '--objects', '--quiet', '--no-walk', '--missing=print', '--stdin'];
    const missing = linesOf(await runGit(list, { ...git, stdin: asInput(commits) })).map((line) => line.slice(1));
    if (missing.length === 0) return;
    const config = { 'fetch.negotiationAlgorithm': 'noop' };
    const fetch = ['fetch', '--quiet', '--no-tags', '--no-write-fetch-head', '--filter=blob:none', '--stdin', 'origin'];
    await remote.run(fetch, { ...git, config, stdin: asInput(missing) });
  }
}

/** Gives `work` a repository with the checkout's commits. The checkout is only asked for names and settings. */
export async function withCheckout<Result>(
  source: CheckoutSource,
  signal: AbortSignal,
  work: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  const locate = ['--path-format=absolute', '--git-path', 'objects', '--git-path', 'shallow', '--show-object-format'];
  const [places, listed] = await Promise.all([
    ask(source, ['rev-parse', ...locate], signal),
    ask(source, ['config', '--show-scope', '--null', '--list'], signal),
  ]);
  const [objects = '', shallow = '', format] = linesOf(places);
  if (format !== 'sha1') throw refused('it uses SHA-256 object ids');
  const own = listed.matchAll(/(?<=^|\0)(?:local|worktree)\0([^\n\0]*)\n([^\0]*)/g);
  const settings = new Map(own.map(([, key, value]) => [key!, value!]));
  const remotes = [...settings.keys()].flatMap((key) => /^remote\.(.+)\.url$/.exec(key)?.[1] ?? []);
  const name = remotes.includes('origin') ? 'origin' : remotes[0];
  const isPartial = settings.has(`remote.${name}.promisor`) || settings.has('extensions.partialclone');
  const remote = name === undefined ? undefined : openRemote(source, settings, name, isPartial);

  await using scratch = await borrowObjects(objects);
  const git = { repository: scratch.path, signal };
  const isShallow = existsSync(shallow);
  if (isShallow) await copyFile(shallow, join(scratch.path, 'shallow'));

  async function find(wanted: string | undefined): Promise<string | undefined> {
    const tracked = (branches: string[]) => (name ? branches.map((branch) => `refs/remotes/${name}/${branch}`) : []);
    const candidates =
      wanted === undefined
        ? [...tracked(['HEAD', 'main', 'master']), 'refs/heads/main', 'refs/heads/master']
        : [wanted, ...tracked([wanted])];
    for (const candidate of candidates) {
      const verify = ['rev-parse', '--quiet', '--verify', '--end-of-options', `${candidate}^{commit}`];
      // A partial clone takes a commit that it lacks for a failed fetch.
      const commit = await ask(source, verify, signal).catch(() => (signal.throwIfAborted(), ''));
      if (commit) return commit.trim();
    }
    return undefined;
  }

  try {
    return await work({
      git,
      limits: DEFAULT_LIMITS,
      remote,
      depth: isShallow ? FIRST_DEPTH : 0,
      find,
      pathsOf: pathLister(git),
      complete: async (commits) => (remote && isPartial ? fetchMissing(remote, commits, git) : undefined),
    });
  } catch (cause) {
    // Here the user is the operator, and git's own words are the most help.
    throw cause instanceof GitExitError ? new BulkheadError('git_remote_error', cause.message, { cause }) : cause;
  }
}
