import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import { postNotice, topicOf } from './notices.ts';
import type { Db, Schema } from './schema.ts';

export const signingKeyTopic = (id: string): string => topicOf('', `signing key:${id}`);

/** What belongs to the whole installation and to no tenant. */
export function installationQueries(db: Db) {
  const setting = async (name: string): Promise<string | undefined> =>
    (await db.selectFrom('settings').select('value').where('name', '=', name).executeTakeFirst())?.value;

  return {
    setting,

    /** Stores `value` unless the setting has one, and returns the one that it then has. */
    async settle(name: string, value: string): Promise<string> {
      await db
        .insertInto('settings')
        .values({ name, value })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      return (await setting(name))!;
    },

    async set(name: string, value: string): Promise<void> {
      await db
        .insertInto('settings')
        .values({ name, value })
        .onConflict((conflict) => conflict.column('name').doUpdateSet({ value }))
        .execute();
    },

    /** The newest first. */
    signingKeys(): Promise<Schema['signing_keys'][]> {
      return db
        .selectFrom('signing_keys')
        .selectAll()
        .orderBy(sql`cast(id as integer)`, 'desc')
        .execute();
    },

    /** Does nothing if the id is taken, as when replicas start together. */
    async addSigningKey(id: string, sealed: Uint8Array): Promise<void> {
      await db
        .insertInto('signing_keys')
        .values({ id, sealed, created_at: clock.now() })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    },

    deleteSigningKey(id: string): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        if (!(await trx.deleteFrom('signing_keys').where('id', '=', id).executeTakeFirst()).numDeletedRows)
          return false;
        await postNotice(trx, signingKeyTopic(id));
        return true;
      });
    },

    async ping(): Promise<void> {
      await db.selectFrom('migrations').select('version').limit(1).execute();
    },
  };
}
