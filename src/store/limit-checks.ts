import type { BulkheadError } from '../protocol/errors.ts';
import type { Limits } from '../protocol/limits.ts';
import type { Change } from './change.ts';
import type { ConversationRow, Db } from './schema.ts';
import { addLoad, emptyTally, limitsLoad, limitsTally, loadOf, readTallies, type Load, type Tally } from './tally.ts';
import { noGrowth, tenantLock, type Growth, type Quotas, type Wanted } from './totals.ts';

/** What a write that is checked against its tenant's limits knows. None of it can grow before the write is on disk. */
export interface Account {
  limits: Limits;
  /** Of the tenant's other conversations. */
  others: Load;
  refusal(this: void, wanted: Wanted): BulkheadError | undefined;
}

/** One group commit's view of its tenants' use, kept up to date from write to write. */
export class LimitChecks {
  readonly #quotas: Quotas;
  readonly #limits: ReadonlyMap<string, Limits>;
  #tallies = new Map<string, Tally>();
  readonly growth = new Map<string, Growth>();

  private constructor(quotas: Quotas, limits: ReadonlyMap<string, Limits>) {
    this.#quotas = quotas;
    this.#limits = limits;
  }

  /** Before the transaction, since on SQLite a read beside it would wait for its end. */
  static async prepare(quotas: Quotas, checked: Iterable<string>): Promise<LimitChecks> {
    const entries = [...new Set(checked)].map(async (tenant) => [tenant, await quotas.limitsOf(tenant)] as const);
    return new LimitChecks(quotas, new Map(await Promise.all(entries)));
  }

  async open(trx: Db): Promise<void> {
    const where = (fits: (limits: Limits) => boolean) =>
      [...this.#limits].flatMap(([tenant, limits]) => (fits(limits) ? tenant : []));
    const limited = where(limitsTally);
    if (limited.length === 0) return;
    await this.#quotas.lock(...limited.map(tenantLock))?.execute(trx);
    this.#tallies = await readTallies(trx, limited, where(limitsLoad));
  }

  accountFor(tenant: string, row: ConversationRow | undefined): Account {
    const limits = this.#limits.get(tenant)!;
    const others = { ...(this.#tallies.get(tenant) ?? emptyTally()) };
    addLoad(others, loadOf(row), -1);
    return { limits, others, refusal: (wanted) => this.#quotas.refusal(tenant, limits, others, wanted) };
  }

  /** For a write that went through. `before` is its row's load as the write found it. */
  record(change: Change, before: Load): void {
    const { conversation: row, key, added } = change;
    if (!row) return;
    // The totals are left alone while a reply streams, which spares most commits a statement.
    row.uncounted_bytes += change.textBytes();
    const bytes = change.isChecked || row.runner === null ? row.uncounted_bytes : 0;
    row.bytes += bytes;
    row.uncounted_bytes -= bytes;
    const workspaces = added.workspaces?.length ?? 0;
    const growth = this.growthOf(key.tenant);
    growth.bytes += bytes;
    growth.workspaces += workspaces;

    const tally = this.#tallies.get(key.tenant);
    if (!tally) return;
    addLoad(tally, before, -1);
    addLoad(tally, loadOf(row), 1);
    // Which of the blobs are new is known only once they have been inserted.
    tally.bytes += bytes + change.blobBytes();
    tally.workspaces += workspaces;
  }

  growthOf(tenant: string): Growth {
    const growth = this.growth.get(tenant) ?? noGrowth();
    this.growth.set(tenant, growth);
    return growth;
  }
}
