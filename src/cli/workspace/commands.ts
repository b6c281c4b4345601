import { Option, type Command } from 'commander';
import { addServerCommand, collect, withVariables } from '../options.ts';
import { EXIT_CODES } from '../output.ts';
import { perform } from '../perform.ts';
import { addTerminalCommands } from './terminal-commands.ts';
import { addPortCommands } from './port-commands.ts';
import { addServiceCommands, addSetupCommands } from './startup-commands.ts';

/** Adds `bulkhead workspace` and its commands. */
export function addWorkspaceCommands(program: Command): void {
  // Or `workspace exec ID node --version` would print our version.
  program.enablePositionalOptions();
  const workspace = program.command('workspace').description('Manage the workspaces on a server');
  const add = (usage: string, description: string, ...examples: string[]): Command =>
    addServerCommand(workspace, usage, description, ...examples);

  withVariables(
    add(
      'create',
      'Create a workspace, and print its id',
      'bulkhead workspace create --ttl 1h',
      'bulkhead workspace create --provider jail --git https://github.com/acme/app.git --ref main',
    ),
  )
    .option('--provider <name>', "default: virtual, or the original's with --fork")
    .addOption(new Option('--snapshot <id>', "start with a snapshot's files").conflicts(['git', 'fork']))
    .addOption(new Option('--fork <id>', "start with another workspace's files and settings").conflicts('git'))
    .option('--git <url>', 'start with a repository')
    .option('--ref <ref>', "its branch, tag or commit (default: the remote's HEAD)")
    .option('--git-secret <secret>', 'the secret that holds its access token')
    .option('--depth <commits>', 'how much of its history to bring (default: 100; 0 is all)')
    .option('-l, --label <name=value>', 'can be repeated', collect)
    .option('--ttl <duration>', 'delete it after this long, such as 30m or 7d')
    .option('--idle <duration>', 'put it to sleep after this long without use')
    .addOption(new Option('--network <access>', 'default: none').choices(['none', 'all']).conflicts('allow'))
    .option('--allow <host>', 'let it reach this domain, address or CIDR block; can be repeated', collect)
    .option('--image <name>', "the provider's image or template")
    .option('--cpus <count>', 'processors')
    .option('--memory-mb <megabytes>', 'memory')
    .option('--region <name>', "the provider's region")
    .option(
      '--setup <command>',
      'run this first, with only the lock files, and cache its result; can be repeated',
      collect,
    )
    .option('--setup-file <glob>', 'more files that --setup needs; can be repeated', collect)
    .option('--after-setup <command>', 'run this next, with all files; can be repeated', collect)
    .option('--service <name[:port]=command>', 'keep this running; can be repeated', collect)
    .option('--idempotency-key <key>', 'a repeat with this key prints the first workspace')
    .action(async (options) => perform(options, (await import('./create.ts')).create));

  add('ls', 'List workspaces, newest first', 'bulkhead workspace ls -l team=docs')
    .alias('list')
    .option('-l, --label <name[=value]>', 'only with this label; can be repeated', collect)
    .option('--provider <name>', 'only on this provider')
    .option('--state <state>', 'only ready, asleep or lost ones')
    .addOption(new Option('-q, --quiet', 'print only ids').conflicts('json'))
    .action(async (options) => perform(options, (await import('./list.ts')).list));

  add('show <id>', "Show a workspace's state and origin", 'bulkhead workspace show ws_123').action(
    async (id, options) => perform({ ...options, id }, (await import('./list.ts')).show),
  );

  withVariables(
    add(
      'exec <id> <command...>',
      'Run a command, and exit with its code',
      'bulkhead workspace exec ws_123 -- ls -l',
      "bulkhead workspace exec ws_123 --timeout 10m -- sh -c 'make && make test'",
    ),
  )
    .usage('[options] <id> -- <command...>')
    .option('-i, --stdin', 'read stdin to its end, and give that text to the command')
    .option('-w, --cwd <folder>', 'run in this folder of the workspace')
    .option('--timeout <duration>', 'stop it after this long', '24h')
    .action(async (id, words, options) =>
      perform({ ...options, id, words }, (await import('./exec.ts')).exec, EXIT_CODES.execFailed),
    );

  add(
    'cp <source> <destination>',
    'Copy a file or a folder. One side is ID:PATH; FOLDER/. copies what is in a folder',
    'bulkhead workspace cp ./fixtures ws_123:test',
    'bulkhead workspace cp ws_123:dist/. ./out',
  )
    .option('-q, --quiet', 'show no progress')
    .action(async (source, destination, options) =>
      perform({ ...options, source, destination }, (await import('./copy/copy.ts')).copy),
    );

  add(
    'snapshot <id>',
    "Take a snapshot, and print the snapshot's id",
    'bulkhead workspace snapshot ws_123 --name before',
  )
    .option('--name <name>', 'a name to know it by')
    .action(async (id, options) => perform({ ...options, id }, (await import('./snapshot.ts')).snapshot));

  add('diff <id>', 'Print the changes as a patch for `git apply`', 'bulkhead workspace diff ws_123 | git apply')
    .option('--since <snapshot>', 'default: since the workspace was created')
    .action(async (id, options) => perform({ ...options, id }, (await import('./diff.ts')).diff));

  add('rm <ids...>', 'Stop and delete workspaces. Their snapshots stay', 'bulkhead workspace rm ws_123 ws_456')
    .alias('delete')
    .option('-f, --force', 'ignore one that does not exist')
    .action(async (ids, options) => perform({ ...options, ids }, (await import('./remove.ts')).remove));

  addSetupCommands(workspace);
  addServiceCommands(workspace);
  addPortCommands(workspace);
  addTerminalCommands(workspace);
}
