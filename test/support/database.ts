import { afterAll, beforeAll } from 'vitest';
import { sqlitePath } from '../../src/control-plane/installation.ts';
import { createLogger } from '../../src/platform/logger.ts';
import { openPostgres, openSqlite, type Database } from '../../src/store/dialects.ts';
import type { TestServer } from './server.ts';

/** A connection of the suite's own to the server's database, for SQL that the product would never send. */
export function useDatabaseOf(server: TestServer) {
  const database = {} as Database;
  beforeAll(async () => {
    const url = server.env.BULKHEAD_DATABASE_URL;
    Object.assign(
      database,
      url ? await openPostgres(url, createLogger('silent')) : openSqlite(sqlitePath(server.dataDir)),
    );
  });
  afterAll(() => database.db.destroy());
  return database;
}
