import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { OwnerFilter } from '../protocol/owners.ts';
import type { Within } from '../protocol/reach.ts';
import { hasLabel } from './labels.ts';
import { toPage } from './paging.ts';
import { requestsWithin } from './reach.ts';
import type { Db, RequestRow } from './schema.ts';

export interface RequestFilter extends PageQuery, OwnerFilter, Within {
  agent?: string;
  conversationId?: string;
}

export function requestQueries(db: Db, tenant: string) {
  const requests = () => db.selectFrom('requests').selectAll().where('tenant', '=', tenant);

  return {
    get(id: string): Promise<RequestRow | undefined> {
      return requests().where('id', '=', id).executeTakeFirst();
    },

    async listOpen({
      within,
      agent,
      conversationId,
      owner,
      label = [],
      after = '',
      limit,
    }: RequestFilter): Promise<Page<RequestRow>> {
      let query = requests().where('answer', 'is', null).where('expires_at', '>', clock.now()).where('id', '>', after);
      if (within) query = query.where(requestsWithin(within));
      if (agent !== undefined) query = query.where('agent', '=', agent);
      if (conversationId !== undefined) query = query.where('conversation_id', '=', conversationId);
      if (owner !== undefined) query = query.where(requestsWithin({ owner }));
      for (const filter of label)
        query = query.where(hasLabel('conversation', tenant, sql`requests.conversation`, filter));
      return toPage(
        await query
          .orderBy('id')
          .limit(limit + 1)
          .execute(),
        limit,
        (row) => row.id,
      );
    },

    /** False if it has an answer already. */
    async close(id: string, answer: string): Promise<boolean> {
      const query = db.updateTable('requests').set({ answer }).where('tenant', '=', tenant).where('id', '=', id);
      return (await query.where('answer', 'is', null).executeTakeFirst()).numUpdatedRows > 0;
    },

    async anyClosed(ids: readonly string[]): Promise<boolean> {
      return (await requests().where('id', 'in', ids).where('answer', 'is not', null).executeTakeFirst()) !== undefined;
    },

    async deleteOf(conversation: string): Promise<void> {
      await db.deleteFrom('requests').where('tenant', '=', tenant).where('conversation', '=', conversation).execute();
    },
  };
}
