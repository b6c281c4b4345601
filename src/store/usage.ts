import { setImmediate as nextTurn } from 'node:timers/promises';
import { sql } from 'kysely';
import { DAY_MS } from '../protocol/durations.ts';
import { DIMENSIONS, LABEL_PREFIX, type Dimension, type UsageQuery } from '../protocol/usage-reports.ts';
import { fromNanoUsd } from '../protocol/usage.ts';
import type { Database } from './dialects.ts';
import { parseLabelFilter } from './labels.ts';
import { addSample, addUses, MEASURES, thisMonth, type Measures, type Use } from './usage-rows.ts';

/** SQLite answers on the event loop, so no statement may take long. */
const ROWS_PER_SLICE = 10_000;

export type UsageFilter = Pick<UsageQuery, Dimension | 'label' | 'by' | 'bucket'> & { from: number; to: number };

export interface UsageSum {
  /** Of its hour or day, if there is a `bucket`. */
  start: number;
  /** One for each of `by`. */
  values: (string | null)[];
  amounts: Measures;
}

export function usageQueries({ db, jsonField }: Database, tenant: string) {
  const valueOf = (name: string) =>
    name.startsWith(LABEL_PREFIX) ? jsonField('labels', name.slice(LABEL_PREFIX.length)) : sql.ref(name);

  function hasLabel(filter: string) {
    const { name, value } = parseLabelFilter(filter);
    return sql`${jsonField('labels', name)} ${value === undefined ? sql`is not null` : sql`= ${value}`}`;
  }

  return {
    add: (uses: readonly Omit<Use, 'tenant'>[]): Promise<void> =>
      db.transaction().execute((trx) =>
        addUses(
          trx,
          uses.map((use) => ({ ...use, tenant })),
        ),
      ),

    addSample: (use: Omit<Use, 'tenant'>): Promise<void> => addSample(db, { ...use, tenant }),

    /** What counts against the tenant's `monthlyCostUsd`. */
    async monthCostUsd(): Promise<number> {
      const { rows } = await sql<{ cost: number | null }>`
        select cast(sum(cost_nano_usd) as double precision) as cost from usage where tenant = ${tenant} and ${thisMonth()}`.execute(
        db,
      );
      return fromNanoUsd(rows[0]!.cost ?? 0);
    },

    /** Partial sums, a slice of the rows at a time. The caller adds up those of one group. */
    async *sums(filter: UsageFilter): AsyncGenerator<UsageSum[]> {
      const { from, to, bucket, by, owner, label } = filter;
      const detailed = owner ?? label[0] ?? by.find((name) => name === 'owner' || name.startsWith(LABEL_PREFIX));
      const ofGrain = sql`tenant = ${tenant} and grain = ${detailed ? 'detail' : 'summary'}`;
      const indexed = owner === undefined ? ofGrain : sql`${ofGrain} and owner = ${owner}`;
      const chosen = [
        ...DIMENSIONS.flatMap((name) => (filter[name] === undefined ? [] : sql`${sql.ref(name)} = ${filter[name]}`)),
        ...label.map(hasLabel),
      ];
      const period = !bucket ? sql`0` : bucket === 'hour' ? sql`start` : sql`start - start % ${sql.lit(DAY_MS)}`;
      const groups = [period, ...by.map(valueOf)].map((value, at) => sql`${value} as ${sql.ref(`group${at}`)}`);
      // As doubles, which both drivers can read however large they are.
      const sums = MEASURES.map((name) => sql.raw(`cast(sum(${name}) as double precision) as ${name}`));

      for (let first = { start: from, key: '' }; first.start < to;) {
        const rest = sql`${indexed} and (start, key) >= (${first.start}, ${first.key})`;
        const following = sql<typeof first>`
          select start, key from usage where ${rest} and start < ${to} order by start, key limit 1 offset ${ROWS_PER_SLICE}`;
        const next = (await following.execute(db)).rows[0] ?? { start: to, key: '' };
        // Postgres sees how narrow the range is only from the plain bounds.
        const hours = sql`start between ${first.start} and ${next.start}`;
        const range = sql`${rest} and (start, key) < (${next.start}, ${next.key}) and ${hours}`;
        // SQLite would pass over the index of owners, and read everyone's rows.
        const slice =
          owner === undefined
            ? range
            : sql`${ofGrain} and (start, key) in (select start, key from usage where ${range})`;
        const { rows } = await sql<Measures & Record<`group${number}`, unknown>>`
          select ${sql.join([...groups, ...sums])} from usage
          where ${sql.join([slice, ...chosen], sql` and `)}
          group by ${sql.join(groups.map((_, at) => sql.lit(at + 1)))}`.execute(db);
        yield rows.map((row) => ({
          start: row.group0 as number,
          values: by.map((_, at) => row[`group${at + 1}`] as string | null),
          amounts: row,
        }));
        first = next;
        await nextTurn();
      }
    },
  };
}
