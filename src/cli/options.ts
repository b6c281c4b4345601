import { Option, type Command } from 'commander';
import { SERVER_HEADING } from './help.ts';

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const messageOption = (): Option =>
  new Option('-m, --message <text>', 'the message; @FILE reads a file, and - reads stdin');

export const urlOption = (): Option =>
  new Option('--url <address>', "the server's address").env('BULKHEAD_URL').default('http://127.0.0.1:7700');

export const dataDirOption = (): Option =>
  new Option('--data-dir <folder>', 'where the database and the key are (default: .bulkhead/data)');

export interface ServerOptions {
  url: string;
  token?: string;
}

/** Adds the options of a command that calls a server. */
export const withServer = (command: Command): Command =>
  command
    .addOption(urlOption().helpGroup(SERVER_HEADING))
    .addOption(new Option('--token <token>', 'a token or an API key').env('BULKHEAD_TOKEN').helpGroup(SERVER_HEADING));

/** Ends the command's help with lines for a shell. */
export const withExamples = (command: Command, ...examples: string[]): Command =>
  command.addHelpText(
    'after',
    ['', examples.length > 1 ? 'Examples:' : 'Example:', ...examples.map((line) => `  $ ${line}`)].join('\n'),
  );

/** Adds a command that calls a server and takes `--json`. Its action goes through `perform`. */
export const addServerCommand = (parent: Command, usage: string, description: string, ...examples: string[]): Command =>
  withExamples(withServer(parent.command(usage).description(description)), ...examples).option(
    '--json',
    'print the result as JSON',
  );

export const withVariables = (command: Command): Command =>
  command
    .option('-e, --env <name=value>', 'set a variable; can be repeated', collect)
    .option('--secret <name[=secret]>', "set a variable to one of the tenant's secrets; can be repeated", collect);
