import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { PageQuery } from '../protocol/common.ts';
import type { Schedule, ScheduleDefinition } from '../protocol/schedules.ts';
import type { Database } from './dialects.ts';
import { addFirings, type Due, type FiringRow } from './firings.ts';
import { countOf, pageByName } from './paging.ts';
import { preparedInsert, preparedRow } from './prepared.ts';
import type { Db } from './schema.ts';

/** Of one transaction. The time is for working out due times, during which nothing else runs. */
const BATCH = { schedules: 50, ms: 25 };

export interface ScheduleRow {
  tenant: string;
  name: string;
  paused: 0 | 1;
  /** Its tenant is not active. The index of due times sets these apart, or each search would read them all. */
  held: 0 | 1;
  /** Null while it is paused, and once it has no due time left. */
  next_at: number | null;
  /** The latest due time that has been dealt with. */
  last_due_at: number;
  /** Firings are numbered from 1: the newest, and the newest that was neither skipped nor missed. */
  firings: number;
  last_started: number;
  created_at: number;
  updated_at: number;
  definition: string;
}

export type StoredDefinition = Omit<ScheduleDefinition, 'paused'>;

/** What follows from a schedule's `next_at` having come. */
export interface Plan {
  dues: Due[];
  nextAt: number | null;
}

export const definitionOf = (row: Pick<ScheduleRow, 'definition'>) => JSON.parse(row.definition) as StoredDefinition;

export const toSchedule = (row: ScheduleRow): Schedule => ({
  name: row.name,
  ...definitionOf(row),
  state: row.paused ? 'paused' : row.next_at === null ? 'finished' : 'active',
  nextAt: row.next_at,
  createdAt: row.created_at,
  updatedAt: row.updated_at,
});

const allOf = (db: Db, tenant: string) => db.selectFrom('schedules').selectAll().where('tenant', '=', tenant);
const getOne = preparedRow((db, tenant: string, name: string) => allOf(db, tenant).where('name', '=', name));

const PROGRESS = ['next_at', 'last_due_at', 'firings', 'last_started'];
const saveProgress = preparedInsert(
  'schedules',
  `on conflict (tenant, name) do update set ${PROGRESS.map((name) => `${name} = excluded.${name}`).join()}`,
);

/** For rows that are locked. It takes as many statements for fifty as for one. */
async function carryOut(trx: Db, plans: (Plan & { row: ScheduleRow })[]): Promise<FiringRow[]> {
  const firings = await addFirings(
    trx,
    plans.map(({ row, dues }) => ({ row, dues, overlap: definitionOf(row).overlap })),
  );
  const moved = plans.map(({ row, dues, nextAt }, index) => ({
    ...row,
    next_at: nextAt,
    last_due_at: dues.findLast(({ manual }) => !manual)?.dueAt ?? row.last_due_at,
    firings: row.firings + dues.length,
    last_started: firings[index]!.findLast(({ state }) => state === 'pending')?.seq ?? row.last_started,
  }));
  await saveProgress(trx, moved);
  return firings.flat();
}

export function scheduleQueries({ db, lock, forUpdate }: Database, tenant: string) {
  async function locked(trx: Db, name: string): Promise<ScheduleRow | undefined> {
    const query = sql<ScheduleRow>`
      select * from schedules where tenant = ${tenant} and name = ${name} ${forUpdate('schedules')}`;
    return (await query.execute(trx)).rows[0];
  }

  return {
    get: (name: string) => getOne(db, tenant, name),

    list: (page: PageQuery) => pageByName(allOf(db, tenant), page, toSchedule),

    /** Stores the row that `change` makes of the present one. If there is none, `count` is how many the tenant has. */
    save(name: string, change: (row: ScheduleRow | undefined, count: number) => ScheduleRow): Promise<ScheduleRow> {
      return db.transaction().execute(async (trx) => {
        const found = await locked(trx, name);
        // Only those who add one take turns, and then look again.
        if (!found) await lock(`schedules of ${tenant}`)?.execute(trx);
        const changed = found
          ? change(found, 0)
          : change(await locked(trx, name), await countOf(trx, 'schedules', tenant));
        const row = { ...changed, tenant, name, updated_at: clock.now() };
        const query = trx.insertInto('schedules').values(row);
        await query.onConflict((conflict) => conflict.columns(['tenant', 'name']).doUpdateSet(row)).execute();
        return row;
      });
    },

    /** Fires it beside its due times, if `check` lets it. Undefined if there is no such schedule. */
    fireNow(name: string, check: (row: ScheduleRow) => void): Promise<FiringRow | undefined> {
      return db.transaction().execute(async (trx) => {
        const row = await locked(trx, name);
        if (!row) return undefined;
        check(row);
        return (await carryOut(trx, [{ row, dues: [{ dueAt: clock.now(), manual: true }], nextAt: row.next_at }]))[0];
      });
    },

    delete(name: string): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        const query = trx.deleteFrom('schedules').where('tenant', '=', tenant).where('name', '=', name);
        const { numDeletedRows } = await query.executeTakeFirst();
        await trx.deleteFrom('firings').where('tenant', '=', tenant).where('schedule', '=', name).execute();
        return numDeletedRows > 0;
      });
    },
  };
}

/** What is asked across all tenants. */
export function dueScheduleQueries({ db, forUpdate }: Database) {
  // Those of a suspended tenant wait, also one that was added during the suspension and so is not held.
  const isDue = (now: number) =>
    sql`held = 0 and next_at <= ${now} and exists (select 1 from tenants where id = schedules.tenant and state = 'active')`;
  const findAny = preparedRow((_db, now: number) => sql`select 1 from schedules where ${isDue(now)} limit 1`);

  return {
    /**
     * Moves some due schedules on, in one commit with their firings and jobs. Servers that do so at once get different
     * rows. Resolves with the tenants of those that it moved.
     */
    async advance(plan: (row: ScheduleRow, now: number) => Plan): Promise<Set<string>> {
      const now = clock.now();
      if (!(await findAny(db, now))) return new Set();
      return db.transaction().execute(async (trx) => {
        const { rows } = await sql<ScheduleRow>`
          select * from schedules where ${isDue(now)}
          order by next_at limit ${BATCH.schedules} ${forUpdate('schedules', 'skip locked')}`.execute(trx);
        const deadline = performance.now() + BATCH.ms;
        const plans = rows.flatMap((row, n) =>
          n > 0 && performance.now() > deadline ? [] : { row, ...plan(row, now) },
        );
        return new Set((await carryOut(trx, plans)).map(({ tenant }) => tenant));
      });
    },
  };
}
