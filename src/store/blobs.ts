import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { MovedBlob } from './blob-objects.ts';
import { costOf, MAX_BLOB_BYTES, MissingBlobError, type Blobs, type BlobStore } from './blob-store.ts';
import { HashCache } from './hash-cache.ts';
import { inGroupsOf, prepared, preparedInsert } from './prepared.ts';
import type { Db, Schema } from './schema.ts';
import { bytesIn, type Growth, type TenantTotals } from './totals.ts';
import { inBatches } from './trees/content.ts';

const CACHE_BYTES = 64 * 1024 * 1024;
const ROWS_PER_STATEMENT = 256;
/** Each commit writes every page of the index that it touches, so small blobs are best stored many at a time. */
const ROWS_PER_COMMIT = 1024;

export const BLOB_BYTES = sql<number>`coalesce(object_bytes, octet_length(data))`;

type BlobRow = Schema['blobs'];

const bytesOf = ({ data }: BlobRow): number => data.length;
const hashesOf = (rows: { hash: string }[]): string[] => rows.map(({ hash }) => hash);
const asBuffer = (data: Uint8Array): Buffer => Buffer.from(data.buffer, data.byteOffset, data.length);

export class BlobCache extends HashCache<Buffer> {
  constructor() {
    super(CACHE_BYTES, costOf);
  }

  /** Returns its own copy, since `data` may be a view that keeps a far larger buffer alive. */
  add({ tenant, hash, data }: BlobRow): Buffer {
    const blob = asBuffer(data.length === data.buffer.byteLength ? data : new Uint8Array(data));
    this.set(tenant, hash, blob);
    return blob;
  }
}

export const toBlobRows = (tenant: string, blobs: Blobs): BlobRow[] =>
  [...blobs].map(([hash, data]) => ({ tenant, hash, data }));

const deleteMarks = prepared((db, tenant: string, ...hashes: string[]) =>
  db.deleteFrom('unnamed_blobs').where('tenant', '=', tenant).where('hash', 'in', hashes).returning(['hash', 'bytes']),
);

/** Takes the marks off blobs that are needed again, which makes them count again. Returns those that had one. */
export async function unmarkBlobs(trx: Db, tenant: string, hashes: string[], growth: Growth): Promise<Set<string>> {
  const { rows: taken } = await deleteMarks(trx, tenant, ...hashes);
  growth.bytes += bytesIn(taken);
  growth.unnamed_bytes -= bytesIn(taken);
  return new Set(hashesOf(taken));
}

export async function insertBlobs(db: Db, rows: BlobRow[], growthOf: (tenant: string) => Growth): Promise<void> {
  // In one order, so that two transactions that share blobs cannot wait for each other.
  const sorted = rows.toSorted((a, b) => (a.hash < b.hash ? -1 : 1));
  for (const [tenant, own] of Map.groupBy(sorted, (row) => row.tenant)) {
    const growth = growthOf(tenant);
    for (const batch of inBatches(own, bytesOf, ROWS_PER_STATEMENT)) {
      // First, so that a collection under way either spares the blob or has removed it before it is inserted.
      const wasMarked = await unmarkBlobs(db, tenant, hashesOf(batch), growth);
      const revived = batch.filter((row) => wasMarked.has(row.hash));
      if (revived.length > 0) await refill(db, tenant, revived);
      growth.bytes += await insertNew(db, batch);
    }
  }
}

const insertOne = prepared((db, tenant: string, hash: string, data: Uint8Array) =>
  db
    .insertInto('blobs')
    .values({ tenant, hash, data })
    .onConflict((conflict) => conflict.doNothing()),
);

const insertMany = preparedInsert<'blobs', { bytes: number }>(
  'blobs',
  'on conflict do nothing returning octet_length(data) as bytes',
);

/** Returns the bytes of the rows that were not there yet. */
async function insertNew(db: Db, rows: BlobRow[]): Promise<number> {
  if (rows.some((row) => bytesOf(row) < MAX_BLOB_BYTES)) {
    const whole = rows.map(({ tenant, hash, data }) => ({ tenant, hash, data, object: null, object_bytes: null }));
    return bytesIn(await insertMany(db, whole));
  }
  // With `returning`, SQLite takes a third longer over the chunks of a large file.
  let bytes = 0;
  for (const { tenant, hash, data } of rows) {
    if ((await insertOne(db, tenant, hash, data)).numAffectedRows) bytes += data.length;
  }
  return bytes;
}

/** A blob whose object is found to be lost gets marked, so that storing the same bytes again repairs it. */
async function refill(db: Db, tenant: string, rows: BlobRow[]): Promise<void> {
  const query = db.selectFrom('blobs').select('hash').where('tenant', '=', tenant).where('object', 'is not', null);
  const moved = new Set(hashesOf(await query.where('hash', 'in', hashesOf(rows)).execute()));
  for (const row of rows) if (moved.has(row.hash)) await putBack(db, row);
}

/** Leaves the blob's object to the sweep. */
export async function putBack(db: Db, { tenant, hash, data }: BlobRow): Promise<void> {
  const update = db.updateTable('blobs').set({ data, object: null, object_bytes: null });
  await update.where('tenant', '=', tenant).where('hash', '=', hash).execute();
}

const selectBlobs = prepared((db, tenant: string, ...hashes: string[]) =>
  db
    .selectFrom('blobs')
    .select(['hash', 'data', 'object', 'object_bytes'])
    .where('tenant', '=', tenant)
    .where('hash', 'in', hashes),
);

const selectMarked = prepared((db, tenant: string, ...hashes: string[]) =>
  db.selectFrom('unnamed_blobs').select('hash').where('tenant', '=', tenant).where('hash', 'in', hashes),
);

export function blobQueries(
  db: Db,
  tenant: string,
  cache: BlobCache,
  totals: TenantTotals,
  readMoved: (blobs: MovedBlob[]) => Promise<Buffer[]>,
): BlobStore {
  return {
    async get(hashes) {
      const found = new Map(hashes.map((hash) => [hash, cache.get(tenant, hash)]));
      const missing = [...found.keys()].filter((hash) => !found.get(hash));
      // Whoever asks for many is going through a tree or a large file once, and would only push out what is in use.
      const isScan = hashes.length > 1;
      for (const [index, batch] of inGroupsOf(ROWS_PER_STATEMENT, missing).entries()) {
        if (index > 0) await yieldToOthers();
        const moved: MovedBlob[] = [];
        for (const { hash, data, object, object_bytes } of (await selectBlobs(db, tenant, ...batch)).rows) {
          if (object) moved.push({ tenant, hash, object, bytes: object_bytes! });
          else found.set(hash, isScan ? asBuffer(data) : cache.add({ tenant, hash, data }));
        }
        if (moved.length === 0) continue;
        const contents = await readMoved(moved);
        moved.forEach(({ hash }, index) => found.set(hash, cache.add({ tenant, hash, data: contents[index]! })));
      }
      return hashes.map((hash) => {
        const blob = found.get(hash);
        if (!blob) throw new MissingBlobError(hash);
        return blob;
      });
    },

    async put(blobs) {
      for (const batch of inBatches(toBlobRows(tenant, blobs), bytesOf, ROWS_PER_COMMIT)) {
        await totals.within(async (trx, growth) => {
          await insertBlobs(trx, batch, () => growth);
          if (growth.bytes > 0) growth.staged_at = clock.now();
        });
        await yieldToOthers();
      }
    },

    async keep(hashes) {
      // From here on no recount marks them. One may have, if the write that stored them paused.
      await totals.within(async (_trx, growth) => void (growth.staged_at = clock.now()));
      for (const batch of inGroupsOf(ROWS_PER_STATEMENT, hashes)) {
        const marked = hashesOf((await selectMarked(db, tenant, ...batch)).rows);
        if (marked.length > 0) {
          await totals.within((trx, growth) => {
            growth.staged_at = clock.now();
            return unmarkBlobs(trx, tenant, marked, growth);
          });
        }
        await yieldToOthers();
      }
    },
  };
}
