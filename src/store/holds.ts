import { sql } from 'kysely';
import type { Change } from './change.ts';
import type { Database } from './dialects.ts';
import { liveRunners } from './runners.ts';
import type { Db } from './schema.ts';
import { thisMonth } from './usage-rows.ts';

/** A model call's claim on what is left of its tenant's month. Money is in billionths of a dollar. */
export interface Hold {
  amount: number;
  limit: number;
  /** Set by the commit. `crowded`: the calls under way may yet use up the rest. */
  answer?: 'granted' | 'crowded' | 'reached';
}

/**
 * Grants holds while a tenant's spending and its other holds are under its limit, and adds them to their conversations'
 * rows. Call it last in a transaction: it reads what that has written, and takes its locks after all others.
 */
export async function answerHolds(database: Database, trx: Db, changes: readonly Change[]): Promise<void> {
  const asking = changes.flatMap(({ conversation, hold }) => (hold ? { row: conversation!, hold } : []));
  if (asking.length === 0) return;
  const tenants = [...new Set(asking.map(({ row }) => row.tenant))].sort();
  for (const tenant of tenants) await database.lock(`month of ${tenant}`)?.execute(trx);
  const theirs = sql`tenant in (${sql.join(tenants)})`;
  // One statement, since a hold turns into spending without the lock.
  // A dead server's holds are left out: its conversations may be queued behind the runs that would wait for them.
  const { rows } = await sql<{ tenant: string; spent: number; held: number }>`
    select tenant, cast(sum(spent) as double precision) as spent, cast(sum(held) as double precision) as held from (
      select tenant, cost_nano_usd as spent, 0 as held from usage
      where ${theirs} and ${thisMonth()}
      union all
      select tenant, 0, held from conversations where ${theirs} and held > 0 and runner in ${liveRunners(database)}
    ) amounts group by tenant`.execute(trx);

  const months = new Map(rows.map(({ tenant, ...month }) => [tenant, month]));
  const granted = [];
  for (const { row, hold } of asking) {
    const { spent, held } = months.get(row.tenant) ?? { spent: 0, held: 0 };
    hold.answer = spent >= hold.limit ? 'reached' : spent + held >= hold.limit ? 'crowded' : 'granted';
    if (hold.answer !== 'granted' || hold.amount === 0) continue;
    months.set(row.tenant, { spent, held: held + hold.amount });
    row.held += hold.amount;
    granted.push(sql`(${row.tenant}, ${row.uid}, cast(${row.held} as bigint))`);
  }
  if (granted.length === 0) return;
  await sql`
    with granted (tenant, uid, held) as (values ${sql.join(granted)})
    update conversations set held = granted.held from granted
    where conversations.tenant = granted.tenant and conversations.uid = granted.uid`.execute(trx);
}
