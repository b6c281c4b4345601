// Which blobs are in the bucket. An object is named by its blob's row, or else is loose: on its way in, or out.
import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { MovedBlob, ObjectName } from './blob-objects.ts';
import { putBack } from './blobs.ts';
import type { Database } from './dialects.ts';
import { marksLock } from './garbage.ts';
import type { Db } from './schema.ts';
import { sumOf } from './totals.ts';

const KEPT_BYTES = sql<number>`octet_length(data)`;
const idsOf = (names: ObjectName[]): string[] => names.map(({ object }) => object);
const hashesOf = (names: ObjectName[]): string[] => names.map(({ hash }) => hash);

/** Across all tenants. */
export function movedBlobQueries(db: Db) {
  const moved = db.selectFrom('blobs').where('object', 'is not', null);

  return {
    /** It has no lower bound on the size, which under row-level security Postgres would not look up in the index. */
    largestKept(limit: number): Promise<Omit<MovedBlob, 'object'>[]> {
      const query = db.selectFrom('blobs').select(['tenant', 'hash', KEPT_BYTES.as('bytes')]);
      return query.orderBy(KEPT_BYTES, 'desc').limit(limit).execute();
    },

    after(object: string, limit: number): Promise<MovedBlob[]> {
      const query = moved.select(['tenant', 'hash', 'object', 'object_bytes as bytes']).where('object', '>', object);
      return query.orderBy('object').limit(limit).$castTo<MovedBlob>().execute();
    },

    total(): Promise<{ count: number; bytes: number }> {
      return moved
        .select([sql<number>`count(*)`.as('count'), sumOf('object_bytes').as('bytes')])
        .executeTakeFirstOrThrow();
    },

    async forgetLoose(markedBy: number): Promise<void> {
      await db.deleteFrom('loose_objects').where('since', '<=', markedBy).execute();
    },
  };
}

export function objectQueries({ db, lock }: Database, tenant: string) {
  const takeMarks = (trx: Db, names: ObjectName[]) =>
    trx.deleteFrom('loose_objects').where('tenant', '=', tenant).where('object', 'in', idsOf(names));

  async function unnamed(names: ObjectName[]): Promise<ObjectName[]> {
    if (names.length === 0) return [];
    const query = db.selectFrom('blobs').select('object').where('tenant', '=', tenant);
    const named = new Set((await query.where('hash', 'in', hashesOf(names)).execute()).map((row) => row.object));
    return names.filter(({ object }) => !named.has(object));
  }

  async function mark(names: ObjectName[], uploading: 0 | 1): Promise<void> {
    await db
      .insertInto('loose_objects')
      .values(names.map(({ object }) => ({ tenant, object, since: clock.now(), uploading })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  return {
    /** Undefined if the blob has been moved or deleted. */
    async keptData(hash: string): Promise<Uint8Array | undefined> {
      const query = db.selectFrom('blobs').select('data').where('tenant', '=', tenant).where('hash', '=', hash);
      return (await query.where('object', 'is', null).executeTakeFirst())?.data;
    },

    /** Call before uploading. Whoever takes this mark decides whether the object is named or deleted. */
    announce: (names: ObjectName[]): Promise<void> => mark(names, 1),

    async withdraw(names: ObjectName[]): Promise<void> {
      await takeMarks(db, names).execute();
    },

    /** Empties the rows of blobs that have been uploaded. Returns the objects that no row will ever name. */
    name: (names: ObjectName[]): Promise<ObjectName[]> =>
      db.transaction().execute(async (trx) => {
        // A collection changes many of the same rows, in another order.
        await lock(marksLock(tenant))?.execute(trx);
        const marks = await takeMarks(trx, names).where('uploading', '=', 1).returning('object').execute();
        const taken = new Set(marks.map((row) => row.object));
        const pairs = names.flatMap(({ hash, object }) => (taken.has(object) ? sql`(${hash}, ${object})` : []));
        if (pairs.length === 0) return names;
        const { rows } = await sql<{ object: string }>`
          with uploaded (of_hash, id) as (values ${sql.join(pairs)})
          update blobs set object = id, object_bytes = ${KEPT_BYTES}, data = ${Buffer.alloc(0)} from uploaded
          where tenant = ${tenant} and hash in (${sql.join(hashesOf(names))}) and hash = of_hash
            and object is null
          returning object`.execute(trx);
        const named = new Set(rows.map((row) => row.object));
        return names.filter(({ object }) => !named.has(object));
      }),

    /** Puts the bytes of objects back into their rows. */
    takeBack: (blobs: (ObjectName & { data: Uint8Array })[]): Promise<void> =>
      db.transaction().execute(async (trx) => {
        await lock(marksLock(tenant))?.execute(trx);
        for (const blob of blobs) await putBack(trx, blob);
      }),

    /** Marks those of the objects that no row names, and returns the ones that were marked by `markedBy`. */
    async expired(names: ObjectName[], markedBy: number): Promise<ObjectName[]> {
      const loose = await unnamed(names);
      if (loose.length === 0) return [];
      await mark(loose, 0);
      const marks = await takeMarks(db, loose).where('since', '<=', markedBy).returning('object').execute();
      const taken = new Set(marks.map((row) => row.object));
      // An upload may have been named since the first look. None can be now that its mark is gone.
      const stillLoose = await unnamed(loose);
      const named = loose.filter((name) => !stillLoose.includes(name));
      if (named.length > 0) await takeMarks(db, named).execute();
      return stillLoose.filter(({ object }) => taken.has(object));
    },
  };
}
