import { randomInt } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { sql, type RawBuilder } from 'kysely';
import type { BulkheadError } from '../protocol/errors.ts';
import { limitExceeded, type Limits } from '../protocol/limits.ts';
import type { Database } from './dialects.ts';
import { preparedInsert } from './prepared.ts';
import type { Db } from './schema.ts';

/** A tenant's totals are the sum of its rows. Each server adds to one of them, so that servers rarely wait for each other. */
const SHARD = randomInt(32);

/** Blobs that nothing names stay on disk for their grace period, so they need a bound of their own. */
const UNNAMED = { timesLimit: 4, atLeast: 1024 ** 3, retryAfterMs: 3_600_000 };

/** How far saving a real sandbox's files may take a tenant past its limit. */
const OVERDRAFT_BYTES = 10 * 1024 ** 3;

export const limitsTotals = (limits: Limits): boolean => (limits.storageBytes ?? limits.workspaces ?? null) !== null;

/** What a tenant stores, or a change to that. It moves in the same transaction as the rows that it counts. */
export interface Totals {
  /** Blobs that are not marked as unnamed, conversations, agents, reviews' requests, and the output of background commands. */
  bytes: number;
  unnamed_bytes: number;
  workspaces: number;
}

export interface Growth extends Totals {
  /** When blobs were last stored ahead of the row that is to name them. */
  staged_at: number;
}

export type TotalsRow = Growth & { tenant: string; shard: number };

export const noGrowth = (): Growth => ({ bytes: 0, unnamed_bytes: 0, workspaces: 0, staged_at: 0 });

export const bytesIn = (rows: readonly { bytes: number }[]): number => rows.reduce((sum, { bytes }) => sum + bytes, 0);

export const sumOf = (column: string) => sql<number>`cast(coalesce(sum(${sql.ref(column)}), 0) as bigint)`;

/** Whoever checks a limit against the totals or the conversations' rows holds this until the commit. */
export const tenantLock = (tenant: string): string => `tenant ${tenant}`;

/** Has to be its transaction's last write, so that two transactions never wait for each other's rows. */
export async function addToTotals(trx: Db, byTenant: Iterable<[tenant: string, Growth]>): Promise<void> {
  const rows = [...byTenant]
    .filter(([, growth]) => Object.values(growth).some(Boolean))
    .map(([tenant, growth]) => ({ tenant, shard: SHARD, ...growth }))
    .sort((a, b) => (a.tenant < b.tenant ? -1 : 1));
  await addToRows(trx, rows);
}

const addToRows = preparedInsert(
  'tenant_totals',
  `on conflict (tenant, shard) do update set
  bytes = tenant_totals.bytes + excluded.bytes,
  unnamed_bytes = tenant_totals.unnamed_bytes + excluded.unnamed_bytes,
  workspaces = tenant_totals.workspaces + excluded.workspaces,
  staged_at = case when excluded.staged_at > 0 then excluded.staged_at else tenant_totals.staged_at end`,
);

export async function readTotals(db: Db, tenant: string): Promise<Growth> {
  const { rows } = await sql<Growth>`
    select ${sumOf('bytes')} as bytes, ${sumOf('unnamed_bytes')} as unnamed_bytes, ${sumOf('workspaces')} as workspaces,
      coalesce(max(staged_at), 0) as staged_at
    from tenant_totals where tenant = ${tenant}`.execute(db);
  return rows[0]!;
}

/** The only way that the output of commands may go, since it is counted. */
export async function deleteOutput(trx: Db, which: RawBuilder<unknown>, growth: Growth): Promise<void> {
  const deleted = sql<{
    bytes: number;
  }>`delete from command_output where ${which} returning octet_length(pieces) as bytes`;
  growth.bytes -= bytesIn((await deleted.execute(trx)).rows);
}

export type Wanted = Partial<Pick<Totals, 'bytes' | 'workspaces'>>;

/** Holds tenants to `storageBytes` and `workspaces`. `full` is emitted for each refusal for want of bytes. */
export class Quotas extends EventEmitter<{ full: [tenant: string] }> {
  readonly limitsOf: (tenant: string) => Promise<Limits>;
  readonly lock: Database['lock'];

  constructor({ lock }: Database, limitsOf: Quotas['limitsOf']) {
    super();
    this.lock = lock;
    this.limitsOf = limitsOf;
  }

  /** What adds nothing is never refused, even over a limit. */
  refusal(
    tenant: string,
    limits: Limits,
    used: Totals,
    { bytes = 0, workspaces = 0 }: Wanted,
  ): BulkheadError | undefined {
    const [maxBytes, maxWorkspaces] = [limits.storageBytes ?? Infinity, limits.workspaces ?? Infinity];
    if (workspaces > 0 && used.workspaces + workspaces > maxWorkspaces)
      return limitExceeded('workspaces', maxWorkspaces);
    if (bytes <= 0) return undefined;
    if (used.bytes + bytes > maxBytes) {
      this.emit('full', tenant);
      return limitExceeded('storageBytes', maxBytes);
    }
    if (used.unnamed_bytes <= Math.max(UNNAMED.atLeast, UNNAMED.timesLimit * maxBytes)) return undefined;
    const remedy = 'Several times as much was deleted lately, and stays on disk for about a day.';
    return limitExceeded('storageBytes', maxBytes, UNNAMED.retryAfterMs, remedy);
  }

  of(db: Db, tenant: string) {
    const transact = <Result>(limits: Limits, work: Work<Result>, overdraft = 0): Promise<Result> =>
      db.transaction().execute(async (trx) => {
        const isLimited = limitsTotals(limits);
        if (isLimited) await this.lock(tenantLock(tenant))?.execute(trx);
        const growth = noGrowth();
        const result = await work(trx, growth);
        if (isLimited && (growth.bytes > 0 || growth.workspaces > 0)) {
          const { bytes, unnamed_bytes, workspaces } = await readTotals(trx, tenant);
          const used = { bytes: bytes - overdraft, unnamed_bytes: unnamed_bytes - overdraft, workspaces };
          const refusal = this.refusal(tenant, limits, used, growth);
          if (refusal) throw refusal;
        }
        await addToTotals(trx, [[tenant, growth]]);
        return result;
      });

    return {
      read: (): Promise<Growth> => readTotals(db, tenant),
      lock: this.lock,
      /** A transaction that notes its effect in `growth`, and is rolled back if that passes a limit. */
      within: async <Result>(work: Work<Result>) => transact(await this.limitsOf(tenant), work),
      /** The same, for files that would otherwise be lost or out of reach. */
      overdrawn: async <Result>(work: Work<Result>) => transact(await this.limitsOf(tenant), work, OVERDRAFT_BYTES),
      /** The same, for what is never refused. */
      regardless: <Result>(work: Work<Result>) => transact({}, work),
    };
  }
}

export type Work<Result> = (trx: Db, growth: Growth) => Promise<Result>;
export type TenantTotals = ReturnType<Quotas['of']>;
