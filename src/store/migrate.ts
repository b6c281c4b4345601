import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import { BulkheadError } from '../protocol/errors.ts';
import type { Database } from './dialects.ts';
import { initial } from './migrations/001-initial.ts';
import { owners } from './migrations/002-owners.ts';
import { boundSecrets } from './migrations/003-bound-secrets.ts';
import { outbox } from './migrations/004-outbox.ts';
import { tenantLifecycle } from './migrations/005-tenant-lifecycle.ts';
import { usage } from './migrations/006-usage.ts';
import { identity } from './migrations/007-identity.ts';
import { limits } from './migrations/008-limits.ts';
import { bucket } from './migrations/009-bucket.ts';
import { replicas } from './migrations/010-replicas.ts';
import { lists } from './migrations/011-lists.ts';
import { previews } from './migrations/012-previews.ts';
import { channels } from './migrations/013-channels.ts';
import { triggers } from './migrations/014-triggers.ts';
import { setup } from './migrations/015-setup.ts';
import { terminals } from './migrations/016-terminals.ts';
import { reviewDiffs } from './migrations/017-review-diffs.ts';
import { jobLogs } from './migrations/018-job-logs.ts';
import { heldSchedules } from './migrations/019-held-schedules.ts';
import { secureRows } from './row-security.ts';
import type { Db } from './schema.ts';
import { findTenantTables, refuseDeletedTenants, tablesMadeBy, type TenantTable } from './tenant-tables.ts';

/** Postgres's codes for a lock that was not granted in time, and for a deadlock. */
const LOCK_REFUSED = ['55P03', '40P01'];
const MAX_TRIES = 300;

/**
 * Version n is `MIGRATIONS[n - 1]`. One that has been released never changes. Servers of the release before go on
 * running during an upgrade, so a migration only adds, and a new column takes null or has a default.
 */
export const MIGRATIONS = [
  initial,
  owners,
  boundSecrets,
  outbox,
  tenantLifecycle,
  usage,
  identity,
  limits,
  bucket,
  replicas,
  lists,
  previews,
  channels,
  triggers,
  setup,
  terminals,
  reviewDiffs,
  jobLogs,
  heldSchedules,
];

export const SCHEMA_VERSION = MIGRATIONS.length;

export const tablesOf = (database: Database, migrations = MIGRATIONS): string[] =>
  tablesMadeBy(migrations.flatMap((migration) => migration(database)));

/** Every table that holds tenants' data. */
export const tenantTables = (database: Database): Promise<TenantTable[]> =>
  findTenantTables(database, tablesOf(database));

async function appliedVersion(db: Db, known = SCHEMA_VERSION): Promise<number> {
  const newest = await db.selectFrom('migrations').select('version').orderBy('version', 'desc').executeTakeFirst();
  const applied = newest?.version ?? 0;
  if (applied <= known) return applied;
  throw new BulkheadError(
    'runtime_unavailable',
    `The database has schema version ${applied}, but this Bulkhead knows only versions up to ${known}.`,
    { details: 'Upgrade Bulkhead, or restore a backup from before the upgrade.' },
  );
}

/** 0 for a database that has never been migrated. Changes nothing, and refuses a version that is too new. */
export async function schemaVersion({ db, hasMigrations }: Database): Promise<number> {
  return (await hasMigrations.execute(db)).rows.length > 0 ? appliedVersion(db) : 0;
}

/** Brings the schema up to date in one transaction, so that a crash leaves it as it was. */
export async function migrate(database: Database, migrations = MIGRATIONS): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return await tryToMigrate(database, migrations);
    } catch (error) {
      if (tries === MAX_TRIES || !LOCK_REFUSED.includes((error as { code: string }).code)) throw error;
      await sleep(Math.random() * 1000);
    }
  }
}

async function tryToMigrate(database: Database, migrations: typeof MIGRATIONS): Promise<void> {
  await database.db.transaction().execute(async (trx) => {
    await database.lockSchema.execute(trx);
    // While it waits for a table, so does every server that is running.
    await database.impatience.execute(trx);
    await sql`create table if not exists migrations (version bigint primary key, applied_at bigint not null)`.execute(
      trx,
    );
    const applied = await appliedVersion(trx, migrations.length);
    const due = migrations.slice(applied);
    const rows = due.map((_, at) => ({ version: applied + at + 1, applied_at: Date.now() }));
    if (rows.length > 0) await trx.insertInto('migrations').values(rows).execute();
    if (database.createSchema && applied === 0 && migrations === MIGRATIONS) return database.createSchema();

    for (const statement of due.flatMap((migration) => migration(database))) await sql.raw(statement).execute(trx);
    // So that no migration has to think of either.
    const [inside, ours] = [{ ...database, db: trx }, tablesOf(database, migrations)];
    const tables = await findTenantTables(inside, ours);
    await refuseDeletedTenants(inside, tables);
    if (database.kind === 'postgres') await secureRows(inside, tables, ours);
  });
}
