import { Option, type Command } from 'commander';
import { addServerCommand, withVariables } from '../options.ts';
import { perform } from '../perform.ts';

/** Adds `bulkhead workspace service` and its commands. */
export function addServiceCommands(workspace: Command): void {
  const service = workspace.command('service').description("Manage a workspace's long-running commands");
  const add = (usage: string, description: string, ...examples: string[]): Command =>
    addServerCommand(service, usage, description, ...examples.map((words) => `bulkhead workspace service ${words}`));
  const code = () => import('./services.ts');

  withVariables(
    add(
      'set <id> <name> <command>',
      'Add or replace a service, start it, and wait until it is ready',
      "set ws_123 web 'npm run dev' --port 5173",
    ),
  )
    .option('-w, --cwd <folder>', 'run in this folder of the workspace')
    .option('--port <port>', 'it is ready once this port takes connections')
    .option('--ready-path <path>', 'it is ready once a GET of this path from --port succeeds')
    .option('--ready-command <command>', 'it is ready once this succeeds')
    .option('--ready-timeout <duration>', 'it fails if that takes longer (default: 2m)')
    .addOption(new Option('--restart <policy>', 'default: on-failure').choices(['on-failure', 'always', 'never']))
    .action(async (id, name, command, options) => perform({ ...options, id, name, command }, (await code()).set));

  add('ls <id>', 'List the services with their states', 'ls ws_123')
    .alias('list')
    .action(async (id, options) => perform({ ...options, id }, (await code()).list));

  add('logs <id> <name>', "Print the output of a service's latest run", 'logs ws_123 web --follow')
    .option('--follow', 'go on until the run ends')
    .action(async (id, name, options) => perform({ ...options, id, name }, (await code()).logs));

  add('restart <id> <name>', 'Start a service anew, and wait until it is ready', 'restart ws_123 web').action(
    async (id, name, options) => perform({ ...options, id, name }, (await code()).restart),
  );

  add('stop <id> <name>', 'Stop a service until it is restarted', 'stop ws_123 web').action(async (id, name, options) =>
    perform({ ...options, id, name }, (await code()).stop),
  );

  add('rm <id> <name>', 'Stop a service and remove it', 'rm ws_123 web')
    .alias('delete')
    .action(async (id, name, options) => perform({ ...options, id, name }, (await code()).remove));
}

/** Adds `bulkhead workspace setup` and its commands. */
export function addSetupCommands(workspace: Command): void {
  const setup = workspace.command('setup').description("Read a workspace's set-up, and manage the cached results");
  const add = (usage: string, description: string, ...examples: string[]): Command =>
    addServerCommand(setup, usage, description, ...examples.map((words) => `bulkhead workspace setup ${words}`));
  const code = () => import('./setup.ts');

  add('logs <id>', "Print the log of a workspace's set-up until it ends", 'logs ws_123').action(async (id, options) =>
    perform({ ...options, id }, (await code()).logs),
  );

  add('ls', 'List the cached results, last used first', 'ls')
    .alias('list')
    .action(async (options) => perform(options, (await code()).list));

  add('rm [ids...]', 'Delete cached results, so that their commands run again', 'rm --all')
    .alias('delete')
    .option('--all', 'delete every one')
    .action(async (ids, options) => perform({ ...options, ids }, (await code()).remove));
}
