import { sql } from 'kysely';
import type { Db } from './schema.ts';
import type { UsageRow } from './usage-rows.ts';

const ROWS_AT_ONCE = 1000;

/** What only an export of the whole tenant asks. */
export function exportQueries(db: Db, tenant: string) {
  return {
    async attachmentIds(conversation: string): Promise<string[]> {
      const query = db.selectFrom('attachments').select('id').where('tenant', '=', tenant);
      return (await query.where('conversation', '=', conversation).execute()).map(({ id }) => id);
    },

    /** Every use once, oldest first. */
    async *usage(): AsyncGenerator<UsageRow> {
      const all = db.selectFrom('usage').selectAll().where('tenant', '=', tenant).where('grain', '=', 'detail');
      for (let last: Pick<UsageRow, 'start' | 'key'> | undefined = { start: 0, key: '' }; last;) {
        const later = all.where(sql<boolean>`(start, key) > (${last.start}, ${last.key})`);
        const rows: UsageRow[] = await later.orderBy('start').orderBy('key').limit(ROWS_AT_ONCE).execute();
        yield* rows;
        last = rows.at(-1);
      }
    },
  };
}
