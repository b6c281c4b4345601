import { Command, Option } from 'commander';
import { VERSION } from '../platform/version.ts';
import { withBudget } from './budget.ts';
import { addChannelCommands } from './channels/commands.ts';
import { addConsoleCommand } from './console-command.ts';
import { addConversationCommands } from './conversation/commands.ts';
import { addDatabaseCommands } from './database-commands.ts';
import { finishHelp, withOwnHelp } from './help.ts';
import { collect, dataDirOption, messageOption, withExamples } from './options.ts';
import { addGitHubCommands } from './github/commands.ts';
import { addIdentityCommands } from './identity/commands.ts';
import { addReviewCommands } from './review-commands.ts';
import { addFixOptions } from './run-fix-options.ts';
import { addTenancyCommands } from './tenants/commands.ts';
import { addTriggerCommands } from './triggers/commands.ts';
import { addUsageCommand } from './usage-command.ts';
import { addWorkspaceCommands } from './workspace/commands.ts';

// Each command loads its own code, so that none pays for another's.

export const program = withOwnHelp(new Command('bulkhead'))
  .description('Sandboxed coding agents, as a service')
  .version(VERSION, '-V, --version', 'print the version');
withExamples(program, "bulkhead run --model offline/shell -m 'echo hello'", 'bulkhead serve', 'bulkhead chat --help');

const port = () => new Option('--port <number>', 'default: $PORT, or 7700');
const envFile = () => new Option('--env <file>', 'read variables from this file');

withExamples(program.command('init'), 'bulkhead init my-agents')
  .description('Write a small project that runs at once')
  .argument('[folder]', 'where', '.')
  .action(async (folder) => (await import('./init.ts')).init(folder));

withExamples(program.command('dev'), 'bulkhead dev agents --port 8080')
  .description('Serve the agents in a folder, and restart when they change')
  .argument('[folder]', 'default: agents if there is such a folder, or else the current one')
  .addOption(port())
  .addOption(dataDirOption())
  .addOption(envFile())
  .action(async (folder, options) => (await import('./dev.ts')).dev(folder, options));

withExamples(
  program.command('serve'),
  'bulkhead serve',
  'bulkhead serve --host 0.0.0.0 --data-dir /var/lib/bulkhead --agents agents',
)
  .description('Run the service')
  .addOption(port())
  .option('--host <address>', 'default: 127.0.0.1')
  .option('--agents <folder>', 'load the agents and workflows in this folder')
  .addOption(dataDirOption())
  .action(async (options) => (await import('./serve.ts')).serve(options));

withExamples(
  program.command('token'),
  'export BULKHEAD_TOKEN=$(bulkhead token --tenant default)',
  'bulkhead token --admin --ttl 1h',
)
  .description('Print a token')
  .addOption(dataDirOption())
  .addOption(new Option('--admin', 'for managing tenants').conflicts(['tenant', 'scope']))
  .option('--tenant <id>', 'for this tenant')
  .option('--scope <scopes...>', "only these of the tenant's rights")
  .option('--ttl <duration>', 'such as 30s, 15m, 12h or 7d', '30d')
  .action(async (options) => (await import('./token.ts')).token(options));

addConsoleCommand(program);

addFixOptions(
  withBudget(
    withExamples(
      program.command('run'),
      "bulkhead run --model offline/shell -m 'echo hello'",
      "bulkhead run --sandbox local -m 'Make the failing test pass' --verify 'npm test'",
      'bulkhead run agents/triage.ts --id 42 -m @report.txt --json',
    ),
  ),
)
  .description('Run one message or workflow')
  .argument('[module]', 'a file with an agent or a workflow (default: the built-in coding agent)')
  .addOption(messageOption())
  .option('--name <agent>', "which of the module's agents or workflows")
  .option('--data <json>', "the agent's initial data, or the workflow's input; @FILE reads a file")
  .option('--result-schema <file>', 'a JSON Schema; print a result that fits it, in place of the reply')
  .option('--model <provider/model>', "default: the module's, or a model of the first provider whose key is set")
  .option(
    '--sandbox <provider>',
    "default: the module's, or virtual; local works in the current folder, with no isolation",
  )
  .option('--pass-env <name>', 'give commands this variable; can be repeated', collect)
  .option('--id <id>', 'continue, or start, the conversation that has this id in this folder')
  .option('--new', 'fail if that conversation exists')
  .addOption(envFile())
  .option('--json', 'print the result as JSON')
  .action(async (module, options) => {
    const shells = new (await import('../sandbox-virtual/jobs/children.ts')).ShellChildren();
    // A shell takes about as long to start as the rest takes to load.
    if (options.sandbox === 'virtual' || (options.sandbox ?? module) === undefined) shells.prepare();
    await (await import('./run.ts')).run(module, options, shells);
  });

addConversationCommands(program);
addReviewCommands(program);
addGitHubCommands(program);
addChannelCommands(program);
addWorkspaceCommands(program);
addTenancyCommands(program);
addTriggerCommands(program);
addIdentityCommands(program);
addUsageCommand(program);
addDatabaseCommands(program);

withExamples(program.command('doctor'), 'bulkhead doctor', 'bulkhead doctor --provider e2b --tenant acme')
  .description('Check the set-up, and say how to fix what is wrong')
  .addOption(dataDirOption())
  .option('--model <provider/model>', 'also call this model')
  .option('--provider <name>', 'also make, use and destroy a sandbox at this provider')
  .option('--tenant <id>', "do those two with this tenant's keys and grants")
  .option('--json', 'print the findings as JSON')
  .action(async (options) => (await import('./doctor.ts')).doctor(options));

finishHelp(program);
