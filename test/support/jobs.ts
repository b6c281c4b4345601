import { sql } from 'kysely';
import { DAY_MS } from '../../src/protocol/durations.ts';
import type { Db } from '../../src/store/schema.ts';

export const FIRST = 100_000_000;

/** Their keys are `evt_N`, from `FIRST + from` on. They end a millisecond apart, and none comes due. */
export async function fillJobs(
  db: Db,
  tenant: string,
  kind: string,
  { state, count, from = 0, endedAt = Date.now() - DAY_MS },
) {
  const ended = state === 'pending' ? sql`cast(null as bigint)` : sql`${sql.lit(endedAt)} + n`;
  await sql`
      with recursive numbers (n) as (select 0 union all select n + 1 from numbers where n < ${sql.lit(count - 1)})
      insert into jobs (tenant, kind, key, seq, state, due_at, epoch, cancel_wanted, failures, created_at, ended_at, attempts, payload)
      select ${tenant}, ${kind}, 'evt_' || (${sql.lit(FIRST + from)} + n), 0, ${state}, ${sql.lit(Date.now() + DAY_MS)},
        0, 0, 0, 0, ${ended}, '[]', 'null' from numbers`.execute(db);
}
