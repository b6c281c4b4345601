import { clock } from '../platform/clock.ts';
import { newId } from '../platform/ids.ts';
import type { Channel, ChannelDefinition } from '../protocol/channels.ts';
import type { PageQuery } from '../protocol/common.ts';
import type { ErrorBody } from '../protocol/errors.ts';
import { countOf, pageByName } from './paging.ts';
import type { Db } from './schema.ts';

export interface ChannelRow {
  tenant: string;
  name: string;
  /** No two tenants have the same. It stays when the definition is replaced. */
  id: string;
  definition: string;
  last_failure: string | null;
  created_at: number;
  updated_at: number;
}

export type TenantChannel = Channel & { tenant: string };

function toChannel({ name, id, definition, last_failure, created_at, updated_at }: ChannelRow): Channel {
  return {
    name,
    id,
    eventsPath: `/v1/channels/${id}/events`,
    ...(JSON.parse(definition) as ChannelDefinition),
    lastFailure: JSON.parse(last_failure ?? 'null') as Channel['lastFailure'],
    createdAt: created_at,
    updatedAt: updated_at,
  };
}

/** An event names only its channel, which is therefore looked up before its tenant is known. */
export async function findChannel(db: Db, id: string): Promise<TenantChannel | undefined> {
  const row = await db.selectFrom('channels').selectAll().where('id', '=', id).executeTakeFirst();
  return row && { ...toChannel(row), tenant: row.tenant };
}

export function channelQueries(db: Db, tenant: string) {
  const channels = () => db.selectFrom('channels').where('tenant', '=', tenant);

  return {
    async put(name: string, definition: ChannelDefinition): Promise<Channel> {
      const change = { definition: JSON.stringify(definition), last_failure: null, updated_at: clock.now() };
      const row = await db
        .insertInto('channels')
        .values({ tenant, name, id: newId('chn'), created_at: change.updated_at, ...change })
        .onConflict((conflict) => conflict.columns(['tenant', 'name']).doUpdateSet(change))
        .returningAll()
        .executeTakeFirstOrThrow();
      return toChannel(row);
    },

    async get(name: string): Promise<Channel | undefined> {
      const row = await channels().selectAll().where('name', '=', name).executeTakeFirst();
      return row && toChannel(row);
    },

    list: (page: PageQuery) => pageByName(channels().selectAll(), page, toChannel),

    /** For each channel, the name of each credential's secret. */
    async secrets(): Promise<Channel['secrets'][]> {
      const rows = await channels().select('definition').execute();
      return rows.map(({ definition }) => (JSON.parse(definition) as ChannelDefinition).secrets);
    },

    count: () => countOf(db, 'channels', tenant),

    async noteFailure(id: string, error: ErrorBody): Promise<void> {
      const last_failure = JSON.stringify({ at: clock.now(), error });
      await db
        .updateTable('channels')
        .set({ last_failure })
        .where('tenant', '=', tenant)
        .where('id', '=', id)
        .execute();
    },

    async delete(name: string): Promise<boolean> {
      const query = db.deleteFrom('channels').where('tenant', '=', tenant).where('name', '=', name);
      return (await query.executeTakeFirst()).numDeletedRows > 0;
    },
  };
}
