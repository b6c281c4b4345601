import { sql } from 'kysely';
import type { Database } from './dialects.ts';
import { liveRunners } from './runners.ts';

export type SlotKind = 'openStreams' | 'concurrentExecs';

export interface Share {
  /** The slots that no other server may give out, and how many of them were in use lately. */
  held: number;
  used: number;
  /** How many more its callers are waiting for, and since when. */
  wanted: number;
  wanted_since: number;
}

/** One server's part of a tenant's limit. It counts only while that server is alive, so a crash leaks nothing. */
export type ShareRow = Share & { tenant: string; kind: SlotKind; runner: string };

export function shareQueries(database: Database, kind: SlotKind, runner: string) {
  const { db, lock } = database;
  const ofOthers = (trx = db) =>
    trx
      .selectFrom('shares')
      .where('kind', '=', kind)
      .where('runner', '!=', runner)
      .where('runner', 'in', liveRunners(database));

  return {
    /** Sets this server's share to what `decide` makes of the others', while none of them can change. */
    resize(tenant: string, decide: (others: Share[]) => Share): Promise<Share> {
      return db.transaction().execute(async (trx) => {
        await lock(`${kind} ${tenant}`)?.execute(trx);
        const share = decide(await ofOthers(trx).selectAll().where('tenant', '=', tenant).execute());
        await trx
          .deleteFrom('shares')
          .where('tenant', '=', tenant)
          .where('kind', '=', kind)
          .where((row) => row('runner', '=', runner).or('runner', 'not in', trx.selectFrom('runners').select('id')))
          .execute();
        if (share.held > 0 || share.wanted > 0)
          await trx
            .insertInto('shares')
            .values({ tenant, kind, runner, ...share })
            .execute();
        return share;
      });
    },

    /** The tenants for which another server lacks slots. */
    async wantedElsewhere(): Promise<string[]> {
      return (
        await ofOthers()
          .select('tenant')
          .where(sql<boolean>`wanted > 0`)
          .execute()
      ).map((row) => row.tenant);
    },

    async usedElsewhere(tenant: string): Promise<number> {
      const others = await ofOthers().select('used').where('tenant', '=', tenant).execute();
      return others.reduce((sum, { used }) => sum + used, 0);
    },

    async reportUse(uses: readonly [tenant: string, used: number][]): Promise<void> {
      const rows = sql.join(uses.map(([tenant, used]) => sql`(${tenant}, cast(${used} as bigint))`));
      await sql`
        with uses (tenant, used) as (values ${rows})
        update shares set used = uses.used from uses
        where shares.tenant = uses.tenant and kind = ${kind} and runner = ${runner}`.execute(db);
    },
  };
}

export type ShareQueries = ReturnType<typeof shareQueries>;
