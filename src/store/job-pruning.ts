import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql, type RawBuilder } from 'kysely';
import type { JobState, Queue } from './jobs.ts';
import type { Db } from './schema.ts';

const AT_ONCE = 1000;

export interface Period {
  from: number;
  to: number;
}

const isIn = ({ tenant, kind }: Queue) => sql`tenant = ${tenant} and kind = ${kind}`;
const HAS_ENDED = sql`state != 'pending'`;
const IS_UNDONE = sql`state != 'done' and runner is null`;

/** What keeps the table of jobs from growing, across all tenants. */
export function jobPruningQueries(db: Db) {
  /** Postgres checks only `still` again on a row that changed meanwhile, as by a replay. Resolves with how many. */
  async function remove(which: RawBuilder<unknown>, still: RawBuilder<unknown>, signal: AbortSignal): Promise<number> {
    const some = sql`select tenant, kind, key from jobs where ${which} and ${still} limit ${AT_ONCE}`;
    const query = sql`delete from jobs where (tenant, kind, key) in (${some}) and ${still}`;
    let total = 0;
    for (; !signal.aborted; await nextTurn()) {
      const count = Number((await query.execute(db)).numAffectedRows);
      total += count;
      if (count < AT_ONCE) break;
    }
    return total;
  }

  /** The column's highest value after the `kept` highest. */
  async function firstBeyond<Value>(column: string, which: RawBuilder<unknown>, kept: number) {
    const { rows } = await sql<{ edge: Value }>`
      select ${sql.ref(column)} as edge from jobs where ${which} order by 1 desc limit 1 offset ${kept}`.execute(db);
    return rows[0]?.edge;
  }

  return {
    deleteEnded: (before: number, signal: AbortSignal) => remove(sql`ended_at < ${before}`, HAS_ENDED, signal),

    /** With `periods`, looks only at the queues that have a job which is pending, or which ended in one of them. */
    async queuesLongerThan(length: number, periods?: readonly Period[]): Promise<Queue[]> {
      const queuesWith = (which: RawBuilder<unknown>) => sql`select distinct tenant, kind from jobs where ${which}`;
      const jobs = periods
        ? [sql`ended_at is null`, ...periods.map(({ from, to }) => sql`ended_at between ${from} and ${to}`)]
        : [sql`true`];
      const { rows } = await sql<Queue>`
        select tenant, kind from (${sql.join(jobs.map(queuesWith), sql` union `)}) queues
        where (select count(*) from jobs where tenant = queues.tenant and kind = queues.kind) > ${length}`.execute(db);
      return rows;
    },

    /** Of those that ended in this state, spares the `kept` newest and any that ended after `through`. */
    async trimEnded(
      queue: Queue,
      { state, kept, through = Infinity }: { state: JobState; kept: number; through?: number },
      signal: AbortSignal,
    ): Promise<void> {
      const ended = sql`${isIn(queue)} and state = ${state} and ended_at is not null`;
      const edge = await firstBeyond<number>('ended_at', ended, kept);
      if (edge !== undefined) await remove(sql`${ended} and ended_at <= ${Math.min(edge, through)}`, HAS_ENDED, signal);
    },

    /** For keys that sort by time: that of the newest job which waits or has failed, and is not among the `kept` newest. */
    undoneBeyond: (queue: Queue, kept: number) =>
      firstBeyond<string>('key', sql`${isIn(queue)} and ${IS_UNDONE}`, kept),

    deleteUndone: (queue: Queue, throughKey: string, signal: AbortSignal) =>
      remove(sql`${isIn(queue)} and key <= ${throughKey}`, IS_UNDONE, signal),
  };
}
