import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { PageQuery } from '../protocol/common.ts';
import type { EventType } from '../protocol/events.ts';
import type { DisabledReason, Webhook } from '../protocol/webhooks.ts';
import type { Database } from './dialects.ts';
import { pageByName } from './paging.ts';
import { preparedRow } from './prepared.ts';
import type { Db } from './schema.ts';

export interface WebhookRow {
  tenant: string;
  name: string;
  /** Tells it from an earlier one of the same name, and names its queue. */
  uid: string;
  url: string;
  /** A JSON array of types. */
  events: string;
  disabled: DisabledReason | null;
  /** Since when, and how often, attempts have failed without a success between them. */
  failing_since: number | null;
  failures: number;
  created_at: number;
  updated_at: number;
  /** Its signing secrets. */
  sealed: Uint8Array;
}

export const webhookPurpose = ({ tenant, uid }: Pick<WebhookRow, 'tenant' | 'uid'>): string =>
  `webhook ${tenant}/${uid}`;

export const HEALTHY = { failing_since: null, failures: 0 } as const;

export const toWebhook = (row: WebhookRow): Webhook => ({
  name: row.name,
  url: row.url,
  host: new URL(row.url).host,
  events: JSON.parse(row.events) as EventType[],
  disabled: row.disabled,
  failingSince: row.failing_since,
  createdAt: row.created_at,
  updatedAt: row.updated_at,
});

const allOf = (db: Db, tenant: string) => db.selectFrom('webhooks').selectAll().where('tenant', '=', tenant);
const getByUid = preparedRow((db, tenant: string, uid: string) => allOf(db, tenant).where('uid', '=', uid));

export function webhookQueries({ db, lock, forUpdate }: Database, tenant: string) {
  /** What an attempt found out holds only for the URL that it went to. */
  const unlessMoved = ({ uid, url }: WebhookRow) =>
    db.updateTable('webhooks').where('tenant', '=', tenant).where('uid', '=', uid).where('url', '=', url);

  return {
    get: (name: string) => allOf(db, tenant).where('name', '=', name).executeTakeFirst(),

    withUid: (uid: string) => getByUid(db, tenant, uid),

    list: (page: PageQuery) => pageByName(allOf(db, tenant), page, toWebhook),

    /** Stores the row that `change` makes of the present one, if there is any. `count` is how many the tenant has. */
    save(name: string, change: (row: WebhookRow | undefined, count: number) => WebhookRow): Promise<WebhookRow> {
      return db.transaction().execute(async (trx) => {
        await lock(`webhooks of ${tenant}`)?.execute(trx);
        const all = sql<WebhookRow>`select * from webhooks where tenant = ${tenant} ${forUpdate('webhooks')}`;
        const { rows } = await all.execute(trx);
        const found = rows.find((row) => row.name === name);
        const row = { ...change(found, rows.length), tenant, name, updated_at: clock.now() };
        const query = trx.insertInto('webhooks').values(row);
        await query.onConflict((conflict) => conflict.columns(['tenant', 'name']).doUpdateSet(row)).execute();
        return row;
      });
    },

    delete(name: string): Promise<WebhookRow | undefined> {
      const query = db.deleteFrom('webhooks').where('tenant', '=', tenant).where('name', '=', name);
      return query.returningAll().executeTakeFirst();
    },

    async noteSuccess(row: WebhookRow): Promise<void> {
      await unlessMoved(row).set(HEALTHY).execute();
    },

    noteFailure(row: WebhookRow): Promise<WebhookRow | undefined> {
      const failing = {
        failing_since: sql<number>`coalesce(failing_since, ${clock.now()})`,
        failures: sql<number>`failures + 1`,
      };
      return unlessMoved(row).set(failing).returningAll().executeTakeFirst();
    },

    async disable(row: WebhookRow, disabled: DisabledReason): Promise<void> {
      await unlessMoved(row).set({ disabled, updated_at: clock.now() }).where('disabled', 'is', null).execute();
    },
  };
}
