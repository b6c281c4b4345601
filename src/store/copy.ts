import { createHash } from 'node:crypto';
import { sql, type Kysely } from 'kysely';
import { BulkheadError } from '../protocol/errors.ts';
import type { Database } from './dialects.ts';
import { migrate, tablesOf } from './migrate.ts';

/** Postgres takes at most 65,535 values in a statement. */
const BATCH = { rows: 500, bytes: 8 * 1024 * 1024 };
/** A row can be a whole attachment. */
const ROWS_READ_AT_ONCE = 64;

type Row = Record<string, string | number | Uint8Array | null>;
type AnyDb = Kysely<Record<string, Row>>;

export interface CopiedTable {
  table: string;
  rows: number;
}

/** Stands for a set of rows, in whatever order they come. */
class Checksum {
  rows = 0;
  #sum = 0n;

  add(row: Row): void {
    const hash = createHash('sha256');
    for (const name of Object.keys(row).sort()) {
      const value = row[name];
      if (value instanceof Uint8Array) hash.update(`${name} ${value.length} `).update(value);
      else hash.update(JSON.stringify([name, value]));
    }
    this.rows++;
    this.#sum += BigInt(`0x${hash.digest('hex')}`);
  }

  equals(other: Checksum): boolean {
    return this.rows === other.rows && this.#sum === other.#sum;
  }
}

async function copyRows(from: AnyDb, to: AnyDb, table: string): Promise<Checksum> {
  const checksum = new Checksum();
  const batch: Row[] = [];
  let bytes = 0;
  const insert = () => to.insertInto(table).values(batch.splice(0)).execute();
  for await (const row of from.selectFrom(table).selectAll().stream()) {
    checksum.add(row);
    for (const value of Object.values(row)) bytes += typeof value === 'number' ? 0 : (value?.length ?? 0);
    if (batch.push({ ...row }) < BATCH.rows && bytes < BATCH.bytes) continue;
    await insert();
    bytes = 0;
  }
  if (batch.length > 0) await insert();
  return checksum;
}

async function readBack(trx: AnyDb, table: string): Promise<Checksum> {
  const checksum = new Checksum();
  await sql`declare copied cursor for select * from ${sql.table(table)}`.execute(trx);
  const fetch = sql<Row>`fetch ${sql.lit(ROWS_READ_AT_ONCE)} from copied`;
  for (let rows; ({ rows } = await fetch.execute(trx)).rows.length > 0;) for (const row of rows) checksum.add(row);
  await sql`close copied`.execute(trx);
  return checksum;
}

/**
 * Copies every row of a migrated SQLite database into a Postgres one that no server has used, and reads each table
 * back to compare it. It is one transaction, so a failure leaves no rows.
 */
export async function copyDatabase(
  from: Database,
  to: Database,
  onTable: (copied: CopiedTable) => void,
): Promise<void> {
  await migrate(to);
  await to.db.transaction().execute(async (trx) => {
    await to.lockSchema.execute(trx);
    await sql`set local idle_in_transaction_session_timeout = 0`.execute(trx);
    if (await trx.selectFrom('signing_keys').select('id').executeTakeFirst()) {
      throw new BulkheadError('invalid_request', 'That Postgres database already holds an installation.', {
        details: 'Copy into an empty one, before any server has started on it.',
      });
    }
    const [source, target] = [from.db, trx] as unknown as [AnyDb, AnyDb];
    const present = new Set((await from.db.introspection.getTables()).map(({ name }) => name));
    for (const table of new Set(tablesOf(from)).intersection(present)) {
      // What triggers would add is among the rows already.
      await sql`alter table ${sql.table(table)} disable trigger user`.execute(trx);
      await target.deleteFrom(table).execute();
      const sent = await copyRows(source, target, table).catch((cause: Error) => {
        throw new Error(`in the table ${table}, ${cause.message}`, { cause });
      });
      if (!sent.equals(await readBack(target, table))) {
        throw new BulkheadError('internal_error', `The copy of the table ${table} differs, so nothing was kept.`);
      }
      await sql`alter table ${sql.table(table)} enable trigger user`.execute(trx);
      await sql`analyze ${sql.table(table)}`.execute(trx);
      onTable({ table, rows: sent.rows });
    }
  });
}
