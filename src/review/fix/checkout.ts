import { existsSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { runGit, streamGit } from '../../platform/git.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { ask } from '../git/checkout.ts';
import { asInput, linesOf } from '../git/repository.ts';
import type { CheckoutSource } from '../types.ts';
import type { Proposal } from './proposal.ts';

/** They say how files on disk stand to those in a commit, and none names a program. */
const CARRIED_SETTINGS = '^core\\.(autocrlf|eol|filemode|ignorecase|precomposeunicode|symlinks)$';
const SHOWN_PATHS = 5;

/** The checkout's commit, and its branch if it is on one. */
export async function readHead(source: CheckoutSource, signal: AbortSignal) {
  const parent = (await ask(source, ['rev-parse', '--quiet', '--verify', 'HEAD^{commit}'], signal)).trim();
  if (!parent) throw new BulkheadError('git_ref_not_found', 'The checkout has no commit yet.');
  return { parent, ref: (await ask(source, ['symbolic-ref', '--quiet', 'HEAD'], signal)).trim() || undefined };
}

/** Copies what git needs to judge the checkout's files from outside it. */
async function mirror(source: CheckoutSource, { git }: Proposal) {
  const read = async (...args: string[]) => linesOf(await ask(source, args, git.signal));
  for (const name of ['index', 'info/exclude']) {
    const path = resolve(source.folder, (await read('rev-parse', '--git-path', name))[0]!);
    // Git trusts what the index says of a file only if the index is the newer.
    if (existsSync(path)) await cp(path, join(git.repository, name), { preserveTimestamps: true, dereference: true });
  }
  const [excludes] = await read('config', '--type=path', '--get', 'core.excludesFile');
  const settings = (await read('config', '--get-regexp', CARRIED_SETTINGS)).map((line) => line.split(' '));
  const config: Record<string, string> = {
    ...Object.fromEntries(settings.map(([key, value = 'true']) => [key, value])),
    'core.excludesFile': excludes ?? join(source.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore'),
  };
  const [top] = await read('rev-parse', '--show-toplevel');
  return { inFolder: ['-C', top!, '--work-tree=.'], options: { ...git, config } };
}

/**
 * Call before an agent works in the checkout. Returns the function that stages what has changed since, and which
 * reads only the files. Names stay as git quotes them, so any bytes survive.
 */
export async function watchCheckout(source: CheckoutSource, proposal: Proposal): Promise<() => Promise<void>> {
  const { inFolder, options } = await mirror(source, proposal);
  const list = async (...args: string[]) => linesOf(await text(streamGit([...inFolder, ...args], options)));
  // To see whether a submodule has changed, git would run in it, under its config.
  const changed = (command: string, ...args: string[]) =>
    list(command, '--ignore-submodules=all', '--name-only', ...args);
  const update = (paths: string[], ...flags: string[]) =>
    runGit([...inFolder, 'update-index', ...flags, '--stdin'], { ...options, stdin: asInput(paths) });

  await list('update-index', '-q', '--ignore-submodules', '--unmerged', '--refresh');
  const dirty = await changed('diff-index', proposal.parent, '--');
  if (dirty.length > 0) {
    const message = `The checkout has uncommitted changes, in ${dirty.slice(0, SHOWN_PATHS).join(', ')}.`;
    throw new BulkheadError('invalid_request', message, { details: 'Stash them, or commit and push them.' });
  }
  // A submodule may be at another commit in the index than in the parent.
  await list('read-tree', '--reset', proposal.parent);
  // Ignored files too: an edit to .gitignore must not publish a .env.
  const untracked = new Set(await list('ls-files', '--others'));

  return async () => {
    await update(await changed('diff-files', '--diff-filter=D'), '--force-remove');
    const others = await list('ls-files', '--others', '--exclude-standard');
    // A repository inside the checkout is listed as a folder.
    const added = others.filter((path) => !untracked.has(path) && !/\/"?$/.test(path));
    await update([...(await changed('diff-files')), ...added], '--add', '--remove', '--replace');
  };
}
