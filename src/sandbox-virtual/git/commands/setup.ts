import { EMPTY_FOLDER } from '../../../store/trees/format.ts';
import { GitFailure, NO_NETWORK, unsupported, type Call } from '../call.ts';
import { Options } from '../options.ts';
import type { Config, Scope } from '../repository/config.ts';
import type { Folder } from '../repository/folder.ts';
import { checkRefName } from '../repository/repository.ts';

type CallAnywhere = Omit<Call, 'repository'>;

export async function init(here: Folder, { args, out }: CallAnywhere): Promise<void> {
  const options = new Options(args, 'quiet,q initial-branch,b=');
  const branch = options.get('initial-branch') ?? 'main';
  checkRefName(branch);
  const given = options.operands[0] ?? '.';
  const dotGit = ((await here.realFolder(given)) ?? here.at(given)).at('.git');
  const exists = (await dotGit.node('HEAD')) !== undefined;
  if (!exists) {
    await dotGit.write('HEAD', `ref: refs/heads/${branch}\n`);
    await dotGit.write('config', '[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n');
    for (const name of ['objects', 'refs']) if (!(await dotGit.node(name))) await dotGit.set(name, EMPTY_FOLDER);
  }
  if (!options.has('quiet'))
    out.print(`${exists ? 'Reinitialized existing' : 'Initialized empty'} Git repository in ${dotGit.path}/\n`);
}

export async function config(settings: Config, { args, out }: CallAnywhere): Promise<number | void> {
  const options = new Options(args, 'global local get list,l');
  const scope = options.last('global', 'local') as Scope | undefined;
  if (options.has('list')) return out.lines(settings.list(scope).map(({ key, value }) => `${key}=${value}`));
  const [key, value, extra] = options.operands;
  if (key === undefined || extra !== undefined || (options.has('get') && value !== undefined)) {
    throw new GitFailure('usage: git config [--global] <name> [<value>]', 129);
  }
  if (value !== undefined) return settings.set(key, value, scope ?? 'local');
  const found = settings.get(key, scope);
  return found === undefined ? 1 : out.print(`${found}\n`);
}

export async function remote({ repository, args, out }: Call): Promise<void> {
  const options = new Options(args, 'verbose,v');
  const urls = new Map(
    repository.config
      .list()
      .flatMap(({ key, value }) => (/^remote\..+\.url$/.test(key) ? [[key.slice(7, -4), value]] : [])),
  );
  const [action, name = ''] = options.operands;
  if (action === 'get-url') {
    if (!urls.has(name)) throw new GitFailure(`error: No such remote '${name}'`, 2);
    return out.print(`${urls.get(name)}\n`);
  }
  if (action) throw unsupported(`'git remote ${action}'`, NO_NETWORK);
  for (const [key, url] of urls)
    out.lines(options.has('verbose') ? [`${key}\t${url} (fetch)`, `${key}\t${url} (push)`] : [key]);
}
