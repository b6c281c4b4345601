import { hash } from 'node:crypto';
import { sql } from 'kysely';
import type { Db, Schema } from './schema.ts';

const KEPT = 1000;

/** Hashed, since a notice outlives the deletion of its tenant. What belongs to no tenant has the empty one. */
export const topicOf = (tenant: string, subject: string): string => hash('sha256', `${tenant}/${subject}`, 'base64url');

/**
 * Tells every server, once `trx` commits. A number can be taken only when the one before it has been committed, so a
 * reader that goes on from the last one that it saw misses none.
 */
export async function postNotice(trx: Db, topic: string): Promise<void> {
  const insert = trx
    .insertInto('notices')
    .values({ seq: sql`(select coalesce(max(seq), 0) + 1 from notices)`, topic })
    .onConflict((conflict) => conflict.doNothing())
    .returning('seq');
  let posted: { seq: number } | undefined;
  while (!posted) posted = await insert.executeTakeFirst();
  await trx
    .deleteFrom('notices')
    .where('seq', '<=', posted.seq - KEPT)
    .execute();
}

export function noticeQueries(db: Db) {
  return {
    post: (topic: string): Promise<void> => postNotice(db, topic),

    /** That with the number `seq`, if it is still kept, and all later ones. */
    from(seq: number): Promise<Schema['notices'][]> {
      return db.selectFrom('notices').selectAll().where('seq', '>=', seq).orderBy('seq').execute();
    },
  };
}
