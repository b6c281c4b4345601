import { sql } from 'kysely';
import { clock as time } from '../platform/clock.ts';
import { startOfHour } from '../platform/periods.ts';
import { HOUR_MS } from '../protocol/durations.ts';
import type { Database } from './dialects.ts';
import type { Db } from './schema.ts';
import { addUses, type Subject, type Use } from './usage-rows.ts';

/** A sandbox that is awake, and whose time before `since` has been counted. */
export interface SandboxClockRow {
  tenant: string;
  workspace: string;
  since: number;
  subject: string;
}

function* hoursOf({ tenant, since, subject }: SandboxClockRow, until: number): Generator<Use> {
  for (let at = since; at < until;) {
    const end = Math.min(until, startOfHour(at) + HOUR_MS);
    yield { tenant, at, subject: JSON.parse(subject) as Subject, amounts: { sandbox_ms: end - at } };
    at = end;
  }
}

/** Time is added in the transaction that moves or removes its clock, so any server may do that, and none counts it twice. */
export function sandboxClockQueries({ db, forUpdate }: Database, tenant: string) {
  return {
    /** One that is running goes on. */
    async start(workspace: string, subject: Subject): Promise<void> {
      const clock = { tenant, workspace, since: time.now(), subject: JSON.stringify(subject) };
      await db
        .insertInto('sandbox_clocks')
        .values(clock)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    },

    stop(workspace: string): Promise<void> {
      return db.transaction().execute(async (trx) => {
        const query = trx.deleteFrom('sandbox_clocks').where('tenant', '=', tenant).where('workspace', '=', workspace);
        const clock = await query.returningAll().executeTakeFirst();
        if (clock) await addUses(trx, [...hoursOf(clock, time.now())]);
      });
    },

    /** Counts the time until now of all that are running. */
    advance(): Promise<void> {
      return db.transaction().execute(async (trx) => {
        const now = time.now();
        const behind = sql<boolean>`tenant = ${tenant} and since < ${now}`;
        const locked = trx.selectFrom('sandbox_clocks').selectAll().where(behind).orderBy('workspace');
        const clocks = await locked.modifyEnd(forUpdate('sandbox_clocks')).execute();
        for (const { workspace } of clocks)
          await trx
            .updateTable('sandbox_clocks')
            .set({ since: now })
            .where(behind)
            .where('workspace', '=', workspace)
            .execute();
        await addUses(
          trx,
          clocks.flatMap((clock) => [...hoursOf(clock, now)]),
        );
      });
    },
  };
}

/** Of all tenants. */
export const runningClocks = (db: Db): Promise<Pick<SandboxClockRow, 'tenant' | 'workspace'>[]> =>
  db.selectFrom('sandbox_clocks').select(['tenant', 'workspace']).execute();
