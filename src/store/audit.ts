import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql, type RawBuilder } from 'kysely';
import type { AdminAuditFilter, AuditActor, AuditEntry } from '../protocol/audit.ts';
import type { Page } from '../protocol/common.ts';
import { toPage } from './paging.ts';
import type { Db, Schema } from './schema.ts';

/** What admins do is in this log, which belongs to no tenant and so outlasts them all. */
export const ADMIN_LOG = '';

export type AuditRow = Schema['audit'];
export type Outcome = Pick<Schema['audit_outcomes'], 'error' | 'target' | 'details'>;

/** Every id from that time on sorts after this, so that a range of times is a range of the key. */
export const firstIdAt = (ms: number): string =>
  `aud_${Math.min(ms, 36 ** 9 - 1)
    .toString(36)
    .padStart(9, '0')}`;

/** What an admin does to a tenant is in that tenant's log too. */
async function copyToTenant(db: Db, { tenant, about, id }: AuditRow): Promise<void> {
  if (tenant !== ADMIN_LOG || about === null) return;
  await sql`
    insert into audit (tenant, id, at, action, actor, about, target, details)
    select about, id, at, action, actor, about, target, details from audit
    where tenant = ${tenant} and id = ${id} and ${isOpen(about)}
      and not exists (select 1 from audit where tenant = ${about} and id = ${id})`.execute(db);
}

const isOpen = (tenant: string | null) =>
  sql`exists (select 1 from tenants where id = ${tenant} and state != 'deleting')`;

/** One entry can be in two logs, so these span tenants. */
export function auditWrites(db: Db) {
  return {
    begin: (row: AuditRow): Promise<void> =>
      db.transaction().execute(async (trx) => {
        await trx.insertInto('audit').values(row).execute();
        await copyToTenant(trx, row);
      }),

    finish: (row: AuditRow, { error, target, details }: Outcome): Promise<void> =>
      db.transaction().execute(async (trx) => {
        // Only now does the tenant have a log.
        if (row.action === 'tenant.create') await copyToTenant(trx, row);
        await sql`
          insert into audit_outcomes (tenant, id, at, error, target, details)
          select tenant, id, at, ${error}, ${target}, ${details} from audit
          where tenant in (${row.tenant}, ${row.about}) and id = ${row.id}
            and (tenant = ${row.tenant} or ${isOpen(row.about)})`.execute(trx);
      }),
  };
}

const TARGET = sql<string | null>`coalesce(a.target, o.target)`;
const OUTCOME = sql<AuditEntry['outcome']>`
  case when o.id is null then 'unknown' when o.error is null then 'succeeded' else 'failed' end`;

/** No index serves a filter, and SQLite answers on the event loop. So a search reads this many entries at a time. */
export const ENTRIES_PER_SLICE = 2000;

function conditionsOf({ tenant, target, outcome, action, actor }: AdminAuditFilter): RawBuilder<boolean>[] {
  return [
    tenant && sql<boolean>`about = ${tenant}`,
    target && sql<boolean>`${TARGET} = ${target}`,
    outcome && sql<boolean>`${OUTCOME} = ${outcome}`,
    action && sql<boolean>`substr(action || '.', 1, ${action.length + 1}) = ${`${action}.`}`,
    // "like" would ignore letter case on SQLite.
    actor && sql<boolean>`replace(actor, ${`:${JSON.stringify(actor)}`}, '') != actor`,
  ].filter((condition) => typeof condition === 'object');
}

export function auditQueries(db: Db, log: string) {
  /** Newest first, from `low` up to but without `high`. */
  const between = (low: string, high: string) =>
    db
      .selectFrom('audit as a')
      .where('a.tenant', '=', log)
      .where('a.id', '>=', low)
      .where('a.id', '<', high)
      .orderBy('a.id', 'desc');

  async function read(
    low: string,
    high: string,
    conditions: RawBuilder<boolean>[],
    limit: number,
  ): Promise<AuditEntry[]> {
    const rows = await between(low, high)
      // Given no range here, Postgres may read all of the outcomes for each slice.
      .leftJoin('audit_outcomes as o', (join) =>
        join.onRef('o.tenant', '=', 'a.tenant').onRef('o.id', '=', 'a.id').on('o.id', '>=', low).on('o.id', '<', high),
      )
      .select(['a.id', 'a.at', 'action', 'actor', 'about', 'a.details', 'o.details as more', 'error'])
      .select([TARGET.as('target'), OUTCOME.as('outcome')])
      .where((where) => where.and(conditions))
      .limit(limit)
      .execute();
    return rows.map(({ id, at, action, actor, about, target, details, more, outcome, error }) => ({
      id,
      at,
      action,
      actor: JSON.parse(actor) as AuditActor,
      tenant: about,
      target,
      details: { ...(JSON.parse(details) as object), ...(JSON.parse(more ?? '{}') as object) },
      outcome,
      error: error ?? undefined,
    }));
  }

  return {
    async list(filter: AdminAuditFilter, signal?: AbortSignal): Promise<Page<AuditEntry>> {
      const { after, limit, since = 0, until = Infinity } = filter;
      const [start, end, conditions] = [firstIdAt(since), firstIdAt(until), conditionsOf(filter)];
      const entries: AuditEntry[] = [];
      for (let high = after !== undefined && after < end ? after : end; ; await nextTurn(undefined, { signal })) {
        const edge = between(start, high)
          .select('id')
          .limit(1)
          .offset(ENTRIES_PER_SLICE - 1);
        const low = conditions.length > 0 ? (await edge.executeTakeFirst())?.id : undefined;
        entries.push(...(await read(low ?? start, high, conditions, limit + 1 - entries.length)));
        if (low === undefined || entries.length > limit) return toPage(entries, limit, ({ id }) => id);
        high = low;
      }
    },
  };
}
