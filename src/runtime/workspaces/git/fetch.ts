import { hash } from 'node:crypto';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { isRefName } from '../../../platform/git-names.ts';
import type { GitRemote } from '../../../platform/git-remote.ts';
import { GitExitError, runGit, type GitOptions } from '../../../platform/git.ts';
import { BulkheadError } from '../../../protocol/errors.ts';
import { inMib, refused, tooLarge, type GitLimits } from './limits.ts';

const WHOLE_HISTORY = 2 ** 31 - 1;
/** Git needs room for its own tables, whatever the limit on a file. */
const MIN_ALLOCATION_BYTES = 16 * 1024 * 1024;

/** Harmless flaws that old versions of git and other tools left in many real histories. */
export const TOLERATED_FLAWS = `badDate badDateOverflow badEmail badName badTimezone missingEmail missingNameBeforeEmail
  missingSpaceBeforeDate missingSpaceBeforeEmail zeroPaddedDate zeroPaddedFilemode`.split(/\s+/);

const FETCH_CONFIG = {
  'fetch.fsckObjects': 'true',
  ...Object.fromEntries(TOLERATED_FLAWS.map((flaw) => [`fetch.fsck.${flaw}`, 'ignore'])),
  // Always one pack, to which the limit on a download applies, and never loose objects.
  'fetch.unpackLimit': '1',
};

/** Whatever runs git with a remote named `origin`. */
export type Remote = Pick<GitRemote, 'run'>;

export interface Fetched {
  commit: string;
  /** What the ref names: the commit, or a tag of it. */
  object: string;
  branch?: string | undefined;
  tag?: string | undefined;
}

const unknownRef = (ref: string, cause?: unknown): BulkheadError =>
  new BulkheadError(
    'git_ref_not_found',
    ref === 'HEAD' ? 'The repository is empty, or has no default branch.' : `The repository has no commit at "${ref}".`,
    { details: 'Give a branch, a tag, a full ref name or all 40 digits of a commit id.', cause },
  );

function explain(cause: GitExitError, ref: string, limits: GitLimits): Error {
  const { message } = cause;
  const details = 'If only its history is to blame, a smaller depth helps.';
  if (/couldn't find remote ref|not our ref|unadvertised object|no such remote ref/.test(message))
    return unknownRef(ref, cause);
  if (/attempting to allocate/.test(message)) return tooLarge(`it has a file over ${inMib(limits.fileBytes)}`, details);
  if (/File too large/.test(message)) return tooLarge(`the download is over ${inMib(limits.downloadBytes)}`, details);
  if (/mismatched algorithms/.test(message)) return refused('it uses SHA-256 object ids', cause);
  const flaw = /(?:error|fatal): object [0-9a-f]{40}: (\w{1,40}):/.exec(message)?.[1];
  if (flaw || /fsck error/.test(message))
    return refused(`git finds an unsafe or malformed object in it (${flaw ?? 'fsck'})`, cause);
  return cause;
}

export async function defaultBranch(remote: Remote, git: GitOptions): Promise<string | undefined> {
  const listing = await remote.run(['ls-remote', '--symref', 'origin', 'HEAD'], git);
  return /^ref: (refs\/heads\/\S+)\tHEAD$/m.exec(listing)?.[1];
}

function download(remote: Remote, what: string[], depth: number, git: GitOptions, limits: GitLimits): Promise<string> {
  return remote.run(['fetch', '--quiet', '--no-tags', `--depth=${depth || WHOLE_HISTORY}`, 'origin', ...what], {
    ...git,
    config: FETCH_CONFIG,
    maxFileBytes: limits.downloadBytes,
    maxObjectBytes: Math.max(limits.fileBytes + 1, MIN_ALLOCATION_BYTES),
  });
}

/** Brings `depth` commits of the history behind commits that the repository has. */
export async function fetchHistory(
  remote: Remote,
  commits: string[],
  depth: number,
  git: GitOptions,
  limits: GitLimits,
): Promise<void> {
  await download(remote, ['--no-write-fetch-head', ...commits], depth, git, limits).catch((error: unknown) => {
    throw error instanceof GitExitError ? explain(error, commits[0]!, limits) : error;
  });
}

/**
 * Brings a ref and `depth` commits of its history into the repository. With `--depth`, git asks the remote for the
 * commit even if it has it already, which is what checks access on every import.
 */
export async function fetchRef(
  remote: Remote,
  ref: string,
  depth: number,
  git: GitOptions,
  limits: GitLimits,
): Promise<Fetched> {
  // These refs tell the remote what need not be sent again. There are 256 at most.
  const local = `refs/fetched/${hash('sha256', ref).slice(0, 2)}`;
  try {
    const source = (ref === 'HEAD' && (await defaultBranch(remote, git))) || ref;
    if (!isRefName(source)) throw refused('its default branch has an invalid name');
    await download(remote, [`+${source}:${local}`], depth, git, limits);
  } catch (error) {
    throw error instanceof GitExitError ? explain(error, ref, limits) : error;
  }

  const record = join(git.repository, 'FETCH_HEAD');
  const [, object, kind, name] =
    /^(\w{40})\t.*?\t(?:(branch|tag) '(\S+)' of )?/.exec(await readFile(record, 'utf8')) ?? [];
  // Git rewrites this one in place, so it must not stay in the cache.
  await rm(record);
  const peeled = await runGit(['cat-file', '--batch-check'], { ...git, stdin: `${object}^{commit}\n` });
  const commit = /^(\w{40}) commit/.exec(peeled)?.[1];
  if (!object || !commit) throw unknownRef(ref);

  const packs = (await readdir(join(git.repository, 'objects/pack'))).filter((file) => file.endsWith('.pack'));
  if (packs.length > limits.cachePacks)
    await runGit(['repack', '-a', '-d', '-n', '-q', '--no-write-bitmap-index'], git);
  return { commit, object, branch: kind === 'branch' ? name : undefined, tag: kind === 'tag' ? name : undefined };
}
