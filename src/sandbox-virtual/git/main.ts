import { posix } from 'node:path';
import type { CommandContext, ExecResult } from 'just-bash';
import type { WorkingTree } from '../../store/trees/working-tree.ts';
import { justBash } from '../shell/just-bash.ts';
import { binaryFromText, textFromBinary } from '../shell/text.ts';
import { fatal, GitFailure, NO_NETWORK, Output, unsupported, type Call, type Subcommand } from './call.ts';
import { add, rm } from './commands/add.ts';
import { blame } from './commands/blame.ts';
import { branch, checkout, switchBranch, tag } from './commands/branch.ts';
import { commit } from './commands/commit.ts';
import { diff } from './commands/diff.ts';
import { log, revList, show } from './commands/log.ts';
import { lsFiles, mergeBase, revParse } from './commands/queries.ts';
import { reset, restore } from './commands/restore.ts';
import { config, init, remote } from './commands/setup.ts';
import { status } from './commands/status.ts';
import { Config } from './repository/config.ts';
import { Folder } from './repository/folder.ts';
import { Repository } from './repository/repository.ts';

const SUBCOMMANDS = new Map<string, Subcommand>(
  Object.entries({
    add,
    blame,
    branch,
    checkout,
    commit,
    diff,
    log,
    'ls-files': lsFiles,
    'merge-base': mergeBase,
    remote,
    reset,
    restore,
    'rev-list': revList,
    'rev-parse': revParse,
    rm,
    show,
    status,
    switch: switchBranch,
    tag,
  }),
);

const AVAILABLE = `It has: ${[...SUBCOMMANDS.keys(), 'config', 'init'].sort().join(', ')}.`;
const INSTEAD = new Map([
  ...['clone', 'fetch', 'pull', 'push', 'ls-remote'].map((name) => [name, NO_NETWORK] as const),
  ['grep', 'Use rg or grep -r.'],
  ['mv', 'Use mv, then git add -A.'],
  ['cat-file', 'Use git show REVISION:PATH.'],
  ['ls-tree', 'Use git ls-files, or git show REVISION:FOLDER.'],
]);

/** There is no pager and no lock to begin with. */
const WITHOUT_EFFECT = ['--no-pager', '-P', '--paginate', '-p', '--no-optional-locks', '--no-replace-objects'];

/** What `git -c` can set: settings that are honored, and those for things that do not happen here. */
const SETTABLE =
  /^((user|color|pager|advice|safe|gc)\.|(core\.(quotepath|filemode|pager|hookspath|fsmonitor)|commit\.gpgsign)(=|$))/i;

async function dispatch(tree: WorkingTree, cwd: string, call: Omit<Call, 'repository'>): Promise<number | void> {
  const { args, out } = call;
  const root = new Folder(tree, '/');
  const settings: string[] = [];
  let name;
  while ((name = args.shift())?.startsWith('-') && name !== '--version') {
    if (name === '-C') cwd = posix.resolve(cwd, args.shift() ?? '');
    else if (name === '-c') settings.push(args.shift() ?? '');
    else if (!WITHOUT_EFFECT.includes(name)) throw unsupported(`the option '${name}'`, AVAILABLE);
  }
  const unknown = settings.find((setting) => !SETTABLE.test(setting));
  if (unknown !== undefined) throw unsupported(`the setting '${unknown}'`);
  const here = await root.realFolder(cwd);
  if (!here) throw fatal(`cannot change to '${cwd}': No such file or directory`);
  if (name === undefined) throw new GitFailure(`usage: git [-C <path>] <command> [<args>]\n${AVAILABLE}`, 1);
  if (name === 'version' || name === '--version')
    return out.print('git version 2.39.0 (a subset, for the virtual shell)\n');
  if (name === 'init') return init(here, call);

  const subcommand = SUBCOMMANDS.get(name);
  if (!subcommand && name !== 'config') throw unsupported(`'git ${name}'`, INSTEAD.get(name) ?? AVAILABLE);
  const top = await Repository.findTop(here);
  const settingsInForce = await Config.load(root.at(call.env.get('HOME') ?? '/'), top?.at('.git'), settings);
  if (!subcommand) return config(settingsInForce, call);
  if (!top) throw fatal('not a git repository (or any of the parent directories): .git');
  return subcommand({ ...call, repository: await Repository.open(top, here, settingsInForce) });
}

export async function main(tree: WorkingTree, args: string[], context: CommandContext): Promise<ExecResult> {
  const [out, err] = [new Output(), new Output()];
  const env = new Map(Object.entries(context.exportedEnv ?? {}).map(([name, value]) => [name, binaryFromText(value)]));
  const call = { args: args.map(binaryFromText), env, stdin: justBash.latin1FromBytes(context.stdin), out, err };
  let exitCode;
  try {
    const redirecting = ['GIT_DIR', 'GIT_WORK_TREE', 'GIT_INDEX_FILE'].find((name) => env.has(name));
    if (redirecting) throw unsupported(redirecting, 'Use git -C.');
    exitCode = (await dispatch(tree, binaryFromText(context.cwd), call)) ?? 0;
  } catch (error) {
    if (!(error instanceof Error) || error instanceof justBash.LimitError) throw error;
    const failure = error instanceof GitFailure ? error : fatal(error.message);
    err.print(`${failure.message}\n`);
    exitCode = failure.exitCode;
  }
  return { stdout: textFromBinary(out.text), stderr: textFromBinary(err.text), exitCode };
}
