import { Option, type Command } from 'commander';
import { withBudget } from '../budget.ts';
import { addServerCommand, collect, messageOption } from '../options.ts';
import { perform } from '../perform.ts';

const schedules = () => import('./schedules.ts');
const webhooks = () => import('./webhooks.ts');

const choice = (flags: string, description: string, ...choices: string[]) =>
  new Option(flags, description).choices(choices);
const limit = () => new Option('-n, --limit <count>', 'how many, up to 1000').default('20');

function addScheduleCommands(schedule: Command): void {
  /** A command that takes a schedule's name. */
  const add = (verb: string, description: string, action: 'show' | 'pause' | 'resume' | 'run' | 'log' | 'remove') =>
    addServerCommand(schedule, `${verb} <name>`, description, `bulkhead schedule ${verb} nightly`).action(
      async (name, options) => perform({ ...options, name }, (await schedules())[action]),
    );

  withBudget(
    addServerCommand(
      schedule,
      'set <name>',
      'Create or replace a schedule',
      'bulkhead schedule set nightly --cron "0 3 * * *" --time-zone Europe/Paris -m "Update the dependencies"',
      'bulkhead schedule set follow-up --at 2h --id ticket-7 -m "Has CI passed?"',
    ),
  )
    .option('--cron <pattern>', 'five fields, such as "30 9 * * MON-FRI", or such as @daily')
    .option('--time-zone <name>', 'of --cron, such as Europe/Paris (default: UTC)')
    .addOption(
      new Option('--at <time>', 'once: such as 2027-01-31T12:00Z, or 2h for that long from now').conflicts('cron'),
    )
    .addOption(messageOption())
    .option('--agent <name>', 'the agent (default: coder)')
    .option('--id <id>', 'continue this conversation (default: a new one each time)')
    .addOption(new Option('--workflow <name>', 'run this workflow instead').conflicts(['agent', 'message', 'id']))
    .option('--data <json>', "the agent's initial data, or the workflow's input; @FILE reads a file")
    .option('--owner <id>', 'the end user whose conversations they are')
    .option('-l, --label <name=value>', 'for each new conversation; can be repeated', collect)
    .addOption(
      choice('--missed <rule>', 'after an outage: send the latest due time (default), or none', 'latest', 'skip'),
    )
    .addOption(
      choice('--overlap <rule>', 'while the last is under way: skip (default), or send anyway', 'skip', 'allow'),
    )
    .action(async (name, options) => perform({ ...options, name }, (await schedules()).set));
  addServerCommand(schedule, 'ls', 'List schedules', 'bulkhead schedule ls')
    .alias('list')
    .action(async (options) => perform(options, (await schedules()).list));
  add('show', 'Show a schedule and its next times', 'show');
  add('pause', 'Pause a schedule', 'pause');
  add('resume', 'Resume a schedule at its next due time', 'resume');
  add('run', "Send a schedule's message now", 'run');
  add('log', 'Show what came of its latest due times', 'log').addOption(limit());
  add('rm', 'Delete a schedule, and keep its conversations', 'remove').alias('delete');
}

function addWebhookCommands(webhook: Command): void {
  type Action = 'show' | 'test' | 'log' | 'replay' | 'rotate' | 'disable' | 'enable' | 'remove';
  /** A command that takes a webhook's name. */
  const add = (verb: string, description: string, action: Action) =>
    addServerCommand(webhook, `${verb} <name>`, description, `bulkhead webhook ${verb} alerts`).action(
      async (name, options) => perform({ ...options, name }, (await webhooks())[action]),
    );

  addServerCommand(
    webhook,
    'set <name> <endpoint>',
    'Create a webhook and print its secret, or change one',
    'bulkhead webhook set alerts https://example.com/hooks --event approval.requested --event budget.reached',
  )
    .option('--event <type>', 'only events of this type; can be repeated (default: all)', collect)
    .action(async (name, endpoint, options) => perform({ ...options, name, endpoint }, (await webhooks()).set));
  addServerCommand(webhook, 'ls', 'List webhooks', 'bulkhead webhook ls')
    .alias('list')
    .action(async (options) => perform(options, (await webhooks()).list));
  add('show', 'Show a webhook', 'show');
  add('test', 'Send a signed test event, and fail unless the endpoint takes it', 'test');
  add('log', 'Show its deliveries, newest first', 'log')
    .addOption(choice('--state <state>', 'only these', 'pending', 'delivered', 'failed'))
    .addOption(limit());
  add('replay', 'Send all undelivered events again, or one event', 'replay')
    .option('--id <id>', 'this event, even if it was delivered')
    .addOption(new Option('--since <time>', 'such as 2027-01-31T12:00Z, or 2h for that long ago').conflicts('id'));
  add('rotate', 'Print a new secret for it', 'rotate').option(
    '--grace <duration>',
    'also sign with the old one for this long, or 0 (default: 24h)',
  );
  add('disable', 'Send it no more events', 'disable');
  add('enable', 'Send it events again', 'enable');
  add('rm', 'Delete a webhook and its log', 'remove').alias('delete');
}

/** Adds `bulkhead schedule` and `webhook`. */
export function addTriggerCommands(program: Command): void {
  addScheduleCommands(program.command('schedule').description('Send messages to agents at set times'));
  addWebhookCommands(program.command('webhook').description('Have events sent to your own endpoints'));
}
