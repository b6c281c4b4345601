import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql, type RawBuilder } from 'kysely';
import type { Db } from './schema.ts';
import type { TenantTable } from './tenant-tables.ts';

/** A row can be ten bytes or ten megabytes, so batches are sized by how long the last one took. */
const BATCH = { first: 8, most: 1024, ms: 20 };

/** Deletes rows a few at a time, so that neither a lock nor SQLite's hold on the event loop lasts. Returns how many. */
export async function deleteInBatches(
  db: Db,
  { name, key }: TenantTable,
  which: RawBuilder<unknown>,
  signal: AbortSignal,
): Promise<number> {
  const [table, columns] = [sql.table(name), sql.raw(key)];
  let total = 0;
  for (let size = BATCH.first; ;) {
    const started = performance.now();
    const some = sql`select ${columns} from ${table} where ${which} limit ${size}`;
    const { numAffectedRows } = await sql`delete from ${table} where (${columns}) in (${some})`.execute(db);
    if (!numAffectedRows) return total;
    total += Number(numAffectedRows);
    size = performance.now() - started < BATCH.ms ? Math.min(2 * size, BATCH.most) : Math.max(size / 2, BATCH.first);
    await nextTurn(undefined, { signal });
  }
}

export const anyIn = async (db: Db, table: string, which: RawBuilder<unknown>): Promise<boolean> =>
  (await sql`select 1 from ${sql.table(table)} where ${which} limit 1`.execute(db)).rows.length > 0;
