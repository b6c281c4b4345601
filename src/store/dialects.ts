import { DatabaseSync, type SQLInputValue } from 'node:sqlite';
import { Kysely, PostgresDialect, sql, SqliteDialect, type RawBuilder, type SqliteStatement } from 'kysely';
import { LRUCache } from 'lru-cache';
import type { Logger } from '../platform/logger.ts';
import type { PostgresLinks, PostgresOptions } from './postgres-links.ts';
import type { Db } from './schema.ts';
import { SQLITE_SCHEMA } from './sqlite-schema.ts';

/** A connection, and everything in which SQLite and Postgres differ. */
export interface Database {
  db: Db;
  /** On Postgres, a handle to which the database shows only this tenant's rows. */
  boundTo: (tenant: string) => Db;
  kind: 'sqlite' | 'postgres';
  /** Whether other servers can be using it. */
  shared: boolean;
  /** Only where it is shared. */
  links?: PostgresLinks;
  types: { text: string; integer: string; bytes: string };
  /** Ends the definition of a table whose rows are small. */
  compactTable: string;
  /** The database's own clock, in ms. */
  now: RawBuilder<number>;
  /** Locks the selected rows of `table` until the transaction ends. */
  forUpdate: (table: string, busy?: 'skip locked') => RawBuilder<unknown>;
  /** Keeps other transactions from taking these names until this one ends. Undefined where only one runs at a time. */
  lock: (...names: string[]) => RawBuilder<unknown> | undefined;
  /** The text under one key of a JSON object. The key holds no quote. */
  jsonField: (column: string, key: string) => RawBuilder<string | null>;
  /** Keeps other servers from migrating until the transaction ends. */
  lockSchema: RawBuilder<unknown>;
  /** Makes the transaction fail instead of waiting long for a lock. */
  impatience: RawBuilder<unknown>;
  /** Selects a row if the table of migrations exists. */
  hasMigrations: RawBuilder<unknown>;
  /** Makes the newest schema in one step, in the transaction that is open. Only where the build has that ready. */
  createSchema?: () => void;
}

export function openSqlite(path: string): Database {
  const database = new DatabaseSync(path, { timeout: 5000 });
  database.exec('pragma journal_mode = wal; pragma synchronous = full; pragma journal_size_limit = 67108864');
  const statements = new LRUCache<string, SqliteStatement>({
    max: 500,
    // A transaction takes the write lock at once, since it could not wait for it later.
    memoMethod: (text) => prepare(database, text === 'begin' ? 'begin immediate' : text),
  });
  const dialect = new SqliteDialect({
    database: {
      prepare: (text) => statements.memo(text),
      close: () => database.close(),
      get inTransaction() {
        return database.isTransaction;
      },
    },
  });
  const db: Db = new Kysely({ dialect });
  return {
    db,
    boundTo: () => db,
    kind: 'sqlite',
    shared: false,
    types: { text: 'text', integer: 'integer', bytes: 'blob' },
    compactTable: 'without rowid',
    now: sql`cast(unixepoch('subsec') * 1000 as integer)`,
    forUpdate: () => sql``,
    lock: () => undefined,
    jsonField: (column, key) => sql`json_extract(${sql.ref(column)}, ${`$."${key}"`})`,
    lockSchema: sql`select 1`,
    impatience: sql`select 1`,
    hasMigrations: sql`select 1 from sqlite_schema where name = 'migrations'`,
    createSchema: SQLITE_SCHEMA === undefined ? undefined : () => database.exec(SQLITE_SCHEMA!),
  };
}

function prepare(database: DatabaseSync, text: string): SqliteStatement {
  const statement = database.prepare(text);
  return {
    reader: statement.columns().length > 0,
    all: (values) => statement.all(...(values as SQLInputValue[])),
    run: (values) => statement.run(...(values as SQLInputValue[])),
    iterate: (values) => statement.iterate(...(values as SQLInputValue[])),
  };
}

export async function openPostgres(url: string, logger: Logger, options: PostgresOptions = {}): Promise<Database> {
  const { PostgresLinks } = await import('./postgres-links.ts');
  const { tenantHandles } = await import('./bound-postgres.ts');
  const links = new PostgresLinks(url, logger, options);
  const { pool } = links;
  return {
    db: new Kysely({ dialect: new PostgresDialect({ pool }) }),
    boundTo: tenantHandles(pool),
    links,
    kind: 'postgres',
    shared: true,
    // Byte order, as in SQLite, whatever the database's locale.
    types: { text: 'text collate "C"', integer: 'bigint', bytes: 'bytea' },
    compactTable: '',
    now: sql`(extract(epoch from clock_timestamp()) * 1000)::bigint`,
    forUpdate: (table, busy) => sql`for update of ${sql.ref(table)} ${sql.raw(busy ?? '')}`,
    // In one order, so that two transactions cannot wait for each other.
    lock: (...names) =>
      sql`select pg_advisory_xact_lock(hashtextextended(name, 0)) from unnest(${names.sort()}::text[]) name`,
    jsonField: (column, key) => sql`(${sql.ref(column)}::json ->> ${key}::text)`,
    lockSchema: sql`select pg_advisory_xact_lock(hashtext('bulkhead migrations'))`,
    // Less than it takes Postgres to look for a deadlock, of which a running server could be the victim.
    impatience: sql`set local lock_timeout = 400`,
    hasMigrations: sql`select 1 where to_regclass('migrations') is not null`,
  };
}
