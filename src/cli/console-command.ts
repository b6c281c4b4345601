import { Option, type Command } from 'commander';
import { dataDirOption, urlOption, withExamples } from './options.ts';

export function addConsoleCommand(program: Command): void {
  withExamples(
    program.command('console'),
    'bulkhead console',
    'bulkhead console --admin --url https://agents.example.com',
  )
    .description('Print a link that signs in to the console once, within an hour')
    .addOption(dataDirOption())
    .addOption(urlOption())
    .option('--tenant <id>', 'for this tenant', 'default')
    .addOption(new Option('--admin', 'for managing tenants').conflicts('tenant'))
    .action(async (options) => (await import('./console-link.ts')).printConsoleLink(options));
}
