import type { Command } from 'commander';
import { withBudget } from '../budget.ts';
import { addServerCommand, collect, messageOption } from '../options.ts';
import { perform } from '../perform.ts';

const code = () => import('./channels.ts');

const withDefinition = (command: Command): Command =>
  withBudget(command)
    .option('--agent <name>', 'the agent that answers (at first: coder)')
    .option('--setting <name=value>', "one of the service's settings; no value removes it; can be repeated", collect)
    .option('--secret <credential=name>', 'take a credential from this secret; can be repeated', collect)
    .option('--allow <people>', "who may talk, with commas: ids, groups, members or '*' (at first: members)")
    .option('--approvers <people>', "who may approve tool calls; '' for nobody (at first: those of --allow)")
    .option('--progress <duration>', 'give a sign of progress after this long, or never (at first: 10s)');

/** Adds `bulkhead channel` and its commands. */
export function addChannelCommands(program: Command): void {
  const channel = program.command('channel').description('Let people talk to an agent on GitHub or in a chat');

  withDefinition(
    addServerCommand(
      channel,
      'create <name> <service>',
      'Create a channel on github, slack, discord, teams or webhook',
      'bulkhead channel create support slack --agent coder',
      'bulkhead channel create issues github --setting mention=acme-agent --setting repositories=acme/app',
    ),
  ).action(async (name, service, options) => perform({ ...options, name, service }, (await code()).create));
  withDefinition(
    addServerCommand(
      channel,
      'set <name>',
      'Change what is given, and keep the rest',
      'bulkhead channel set support --approvers U024BE7LH,U0G9QF9C6',
    ),
  ).action(async (name, options) => perform({ ...options, name }, (await code()).set));
  addServerCommand(channel, 'ls', 'List channels', 'bulkhead channel ls')
    .alias('list')
    .action(async (options) => perform(options, (await code()).list));
  addServerCommand(
    channel,
    'show <name>',
    "Show a channel's URL, people and last failure",
    'bulkhead channel show support',
  ).action(async (name, options) => perform({ ...options, name }, (await code()).show));
  addServerCommand(
    channel,
    'test <name>',
    'Try its credentials, send its agent a message, and wait for the reply',
    'bulkhead channel test support',
    'bulkhead channel test support --to C0123456789',
  )
    .addOption(messageOption())
    .option('--to <place>', 'also post the reply there, such as in a Slack channel or on OWNER/NAME#7')
    .action(async (name, options) => perform({ ...options, name }, (await code()).test));
  addServerCommand(channel, 'rm <name>', 'Delete a channel. Its conversations stay', 'bulkhead channel rm support')
    .alias('delete')
    .action(async (name, options) => perform({ ...options, name }, (await code()).remove));
}
