import { readConfig } from '../control-plane/config.ts';
import { backUp, copyToPostgres, restore } from '../control-plane/database-upkeep.ts';
import { keyFilePath } from '../control-plane/installation.ts';
import { createLogger } from '../platform/logger.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { print } from './output.ts';

interface DatabaseOptions {
  dataDir?: string;
}

function sqliteFolder(options: DatabaseOptions): string {
  const { databaseUrl, dataDir } = readConfig(process.env, options);
  if (!databaseUrl) return dataDir;
  throw new BulkheadError('invalid_request', 'BULKHEAD_DATABASE_URL is set, and this command is for SQLite.', {
    details: 'For Postgres, use pg_dump and pg_restore as in docs/backups.md.',
  });
}

export async function backUpDatabase(file: string, options: DatabaseOptions): Promise<void> {
  backUp(sqliteFolder(options), file);
  await print([`Wrote and checked ${file}. It does not hold the master key, without which it cannot be used.`]);
}

export async function restoreDatabase(file: string, options: DatabaseOptions): Promise<void> {
  const aside = restore(sqliteFolder(options), file);
  await print([`Restored ${file}.`, ...(aside ? [`The database that it replaced is in ${aside}.`] : [])]);
}

export async function copyDatabase(options: DatabaseOptions): Promise<void> {
  const { databaseUrl, dataDir, masterKey, logLevel } = readConfig(process.env, options);
  if (!databaseUrl)
    throw new BulkheadError('invalid_request', 'Set BULKHEAD_DATABASE_URL to the database to copy into.');
  let total = 0;
  await copyToPostgres(dataDir, databaseUrl, createLogger(logLevel), ({ table, rows }) => {
    total += rows;
    if (rows > 0) console.error(`${table}: ${rows}`);
  });
  const key = masterKey
    ? 'the same BULKHEAD_MASTER_KEY'
    : `BULKHEAD_MASTER_KEY set to the text of ${keyFilePath(dataDir)}`;
  await print([`Copied and verified ${total} rows.`, `Start each server with this BULKHEAD_DATABASE_URL, and ${key}.`]);
}
