import type { Command, Option } from 'commander';

export function addDatabaseCommands(program: Command, dataDir: () => Option): void {
  const database = program.command('database').description('Back up SQLite, restore it, or copy it into Postgres');
  database
    .command('backup')
    .description('Write the SQLite database to a new file; the server may be running')
    .argument('<file>')
    .addOption(dataDir())
    .action(async (file, options) => (await import('./database.ts')).backUpDatabase(file, options));
  database
    .command('restore')
    .description('Put a backup in place of the SQLite database, which is kept beside it')
    .argument('<file>')
    .addOption(dataDir())
    .action(async (file, options) => (await import('./database.ts')).restoreDatabase(file, options));
  database
    .command('copy')
    .description('Copy the SQLite database into the empty Postgres one at BULKHEAD_DATABASE_URL, and verify it')
    .addOption(dataDir())
    .action(async (options) => (await import('./database.ts')).copyDatabase(options));
}
