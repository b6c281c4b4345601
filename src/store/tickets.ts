import { clock } from '../platform/clock.ts';
import type { Db, Schema } from './schema.ts';

/** A ticket is looked up before its tenant is known. */
export function ticketQueries(db: Db) {
  return {
    /** Also forgets those that have expired. */
    async add(ticket: Schema['tickets']): Promise<void> {
      await db.deleteFrom('tickets').where('expires_at', '<=', clock.now()).execute();
      await db.insertInto('tickets').values(ticket).execute();
    },

    /** Of any number of servers that ask for one ticket, only one gets it. */
    take(hash: string): Promise<Schema['tickets'] | undefined> {
      return db.deleteFrom('tickets').where('hash', '=', hash).returningAll().executeTakeFirst();
    },
  };
}
