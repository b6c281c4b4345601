import type { Command } from 'commander';
import { dataDirOption, withExamples } from './options.ts';

export function addDatabaseCommands(program: Command): void {
  const database = program.command('database').description('Back up SQLite, restore it, or copy it into Postgres');
  withExamples(database.command('backup'), 'bulkhead database backup backup.db')
    .description('Write the SQLite database to a new file; the server may be running')
    .argument('<file>')
    .addOption(dataDirOption())
    .action(async (file, options) => (await import('./database.ts')).backUpDatabase(file, options));
  withExamples(database.command('restore'), 'bulkhead database restore backup.db')
    .description('Put a backup in place of the SQLite database, which is kept beside it')
    .argument('<file>')
    .addOption(dataDirOption())
    .action(async (file, options) => (await import('./database.ts')).restoreDatabase(file, options));
  withExamples(database.command('copy'), 'BULKHEAD_DATABASE_URL=postgres://localhost/app bulkhead database copy')
    .description('Copy the SQLite database into the empty Postgres one at BULKHEAD_DATABASE_URL, and verify it')
    .addOption(dataDirOption())
    .action(async (options) => (await import('./database.ts')).copyDatabase(options));
}
