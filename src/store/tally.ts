import { sql } from 'kysely';
import type { Limits } from '../protocol/limits.ts';
import { prepared } from './prepared.ts';
import type { ConversationRow, Db } from './schema.ts';
import { limitsTotals, sumOf, type Totals } from './totals.ts';

/** A tenant's unsettled work. It is counted from the conversations' rows each time, so no crash can make it drift. */
export interface Load {
  /** Submissions. The others count conversations. */
  pending: number;
  /** Those whose submission runs, or has given its slot up to wait. */
  begun: number;
  /** Those that hold one of the `concurrentRuns`. */
  running: number;
  /** Those that gave their slot up to wait for another, and want one again. */
  returning: number;
  /** Those that wait for nothing but a slot. */
  lined: number;
}

export type Tally = Load & Totals;

const LOAD = ['pending', 'begun', 'running', 'returning', 'lined'] as const;
const TALLY = [...LOAD, 'bytes', 'unnamed_bytes', 'workspaces'] as const;

export const emptyTally = (): Tally => Object.fromEntries(TALLY.map((name) => [name, 0])) as unknown as Tally;

/** One row's part in its tenant's load. `ROW_LOAD` says the same in SQL. */
export function loadOf(row: ConversationRow | undefined): Load {
  const pending = row ? row.admitted - row.settled : 0;
  const one = (fits: boolean): number => Number(pending > 0 && fits);
  return {
    pending,
    begun: one(row?.runner !== null || row.waiting_until !== null),
    running: one(row?.runner !== null && row?.aside === null),
    returning: one(row?.runner !== null && row?.aside === 'returning'),
    lined: one(row?.runner === null && !row.waiting_until),
  };
}

const ROW_LOAD = sql.raw(`admitted - settled,
  case when runner is not null or waiting_until is not null then 1 else 0 end,
  case when runner is not null and aside is null then 1 else 0 end,
  case when runner is not null and aside = 'returning' then 1 else 0 end,
  case when runner is null and coalesce(waiting_until, 0) = 0 then 1 else 0 end`);

export function addLoad(tally: Load, load: Load, sign: 1 | -1): void {
  for (const name of LOAD) tally[name] += sign * load[name];
}

/**
 * What counts against `queuedSubmissions`. Only an admission makes it grow: up to `concurrentRuns` submissions that have
 * begun stay out of it, even while they wait with no slot.
 */
export const queuedOf = ({ pending, begun }: Load, { concurrentRuns }: Limits): number =>
  pending - Math.min(begun, concurrentRuns ?? Infinity);

export const limitsLoad = (limits: Limits): boolean =>
  (limits.concurrentRuns ?? limits.queuedSubmissions ?? null) !== null;

export const limitsTally = (limits: Limits): boolean => limitsLoad(limits) || limitsTotals(limits);

const SUMS = sql.join(TALLY.map((name) => sql`${sumOf(name)} as ${sql.ref(name)}`));

/** Takes the tenants, and then as many values again: each tenant whose conversations are to be counted, or null. */
const sumUp = prepared(
  (_db, ...names: (string | null)[]) => sql<Tally & { tenant: string }>`
    select tenant, ${SUMS} from (
      select tenant, 0 as pending, 0 as begun, 0 as running, 0 as "returning", 0 as lined, bytes, unnamed_bytes, workspaces
      from tenant_totals where tenant in (${sql.join(names.slice(0, names.length / 2))})
      union all
      select tenant, ${ROW_LOAD}, 0, 0, 0
      from conversations where admitted > settled and tenant in (${sql.join(names.slice(names.length / 2))})
    ) parts group by tenant`,
);

/** In one statement, however many tenants. Only those in `withLoad` have their conversations counted. */
export async function readTallies(db: Db, tenants: readonly string[], withLoad = tenants): Promise<Map<string, Tally>> {
  const { rows } = await sumUp(db, ...tenants, ...tenants.map((_, at) => withLoad[at] ?? null));
  const found = new Map(rows.map((row) => [row.tenant, row]));
  return new Map(tenants.map((tenant) => [tenant, found.get(tenant) ?? emptyTally()]));
}
