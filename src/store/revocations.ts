import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import { postNotice, topicOf } from './notices.ts';
import type { Db, Schema } from './schema.ts';

export type RevocationRow = Omit<Schema['revocations'], 'tenant'>;

/** A revocation never shrinks. Also forgets those whose tokens have all expired. */
async function addRevocation(trx: Db, tenant: string, row: RevocationRow): Promise<void> {
  await trx.deleteFrom('revocations').where('tenant', '=', tenant).where('expires_at', '<', clock.now()).execute();
  await trx
    .insertInto('revocations')
    .values({ tenant, ...row })
    .onConflict((conflict) =>
      conflict.columns(['tenant', 'subject']).doUpdateSet({
        up_to: sql`case when revocations.up_to > excluded.up_to then revocations.up_to else excluded.up_to end`,
        expires_at: null,
      }),
    )
    .execute();
  await postNotice(trx, topicOf(tenant, row.subject));
}

/** Called with the empty tenant for admins. */
export function revocationQueries(db: Db) {
  return {
    add: (tenant: string, row: RevocationRow): Promise<void> =>
      db.transaction().execute((trx) => addRevocation(trx, tenant, row)),

    /** Deletes an API key in one commit with the revocation of its tokens. False if there is no such key. */
    deleteKey(tenant: string, id: string, row: RevocationRow): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        const query = trx.deleteFrom('api_keys').where('tenant', '=', tenant).where('id', '=', id);
        if (!(await query.executeTakeFirst()).numDeletedRows) return false;
        await addRevocation(trx, tenant, row);
        return true;
      });
    },

    find(tenant: string, subjects: readonly string[]): Promise<RevocationRow[]> {
      return db
        .selectFrom('revocations')
        .selectAll()
        .where('tenant', '=', tenant)
        .where('subject', 'in', subjects)
        .execute();
    },
  };
}
