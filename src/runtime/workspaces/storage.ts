import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { clock } from '../../platform/clock.ts';
import type { Tasks } from '../../platform/tasks.ts';
import type { Store } from '../../store/store.ts';
import { limitsTotals, type Wanted } from '../../store/totals.ts';
import { collectTenant } from './collect.ts';

/** Longer than it takes from a write's last blob to the row that names its tree. */
const QUIET_MS = 1500;
/** A recount reads all of a tenant's folders, so a rest follows: this many times as long, or once if a write waits. */
const REST_STEPS = 20;
const MIN_STEP_MS = 10;
/** How long a write that does not fit waits for the room that a deletion is making. */
const PATIENCE_MS = 3000;

export interface StorageOptions {
  store: Store;
  tasks: Tasks;
  graceMs: number;
  treesInUse(this: void, tenant: string): string[];
}

/** Keeps `storageBytes` in step with deletions. Blobs are shared, so only a walk of the trees tells which were freed. */
export class Storage {
  readonly #options: StorageOptions;
  readonly #detached = AsyncLocalStorage.snapshot();
  readonly #stopping = new AbortController();
  /** By tenant, the recount that has yet to begin. A tenant stays here while it rests. */
  readonly #next = new Map<string, PromiseWithResolvers<void> | undefined>();
  readonly #freeing = new Map<string, Promise<void>>();
  /** Tenants with a write that waits for their recount. */
  readonly #awaited = new Set<string>();
  #serial = 0;

  constructor(options: StorageOptions) {
    this.#options = options;
    // Files that were overwritten, and what a refused write left behind, are still being counted.
    options.store.quotas.on('full', (tenant) => void this.#recount(tenant));
  }

  /** Call after a deletion. */
  freed(tenant: string): void {
    const done = this.#recount(tenant).then(() => {
      if (this.#freeing.get(tenant) === done) this.#freeing.delete(tenant);
    });
    this.#freeing.set(tenant, done);
  }

  /** Refuses early what would not fit. The write itself is checked again. */
  async checkRoom(tenant: string, wanted: Wanted): Promise<void> {
    const { quotas } = this.#options.store;
    const limits = await quotas.limitsOf(tenant);
    if (!limitsTotals(limits)) return;
    const refusal = async () =>
      quotas.refusal(tenant, limits, await this.#options.store.forTenant(tenant).totals.read(), wanted);
    const freeing = this.#freeing.get(tenant);
    let error = await refusal();
    if (freeing && error?.meta?.limit === 'storageBytes' && wanted.bytes! <= limits.storageBytes!) {
      if (this.#next.get(tenant)) this.#awaited.add(tenant);
      await Promise.race([freeing, sleep(PATIENCE_MS, undefined, { ref: false })]);
      error = await refusal();
    }
    if (error) throw error;
  }

  stop(): void {
    this.#stopping.abort();
  }

  #recount(tenant: string): Promise<void> {
    const isUnderWay = this.#next.has(tenant);
    const next = this.#next.get(tenant) ?? Promise.withResolvers<void>();
    this.#next.set(tenant, next);
    const start = () =>
      this.#options.tasks.start('recount storage', `${tenant}/${++this.#serial}`, () => this.#work(tenant));
    if (!isUnderWay) this.#detached(start);
    return next.promise;
  }

  async #work(tenant: string): Promise<void> {
    const { store, graceMs, treesInUse } = this.#options;
    const { signal } = this.#stopping;
    const own = store.forTenant(tenant);
    const pause = (ms: number) => sleep(ms, undefined, { signal });
    let wanted: PromiseWithResolvers<void> | undefined;
    try {
      while ((wanted = this.#next.get(tenant))) {
        // Blobs that a write under way has yet to name look just like those that were freed.
        const loudMs = (await own.totals.read()).staged_at + QUIET_MS - clock.now();
        if (loudMs >= 0) {
          await pause(Math.min(loudMs, QUIET_MS) + 1);
          continue;
        }
        this.#next.set(tenant, undefined);
        this.#awaited.delete(tenant);
        const began = clock.now();
        const { isWhole } = await collectTenant(own, { graceMs, treesInUse, signal, quietSince: began - QUIET_MS });
        if (isWhole) wanted.resolve();
        else void this.#recount(tenant).then(wanted.resolve);
        const stepMs = Math.max(MIN_STEP_MS, clock.now() - began);
        for (let step = 0; step < REST_STEPS && (step === 0 || !this.#awaited.has(tenant)); step++) await pause(stepMs);
      }
    } catch (error) {
      wanted?.resolve();
      if (!signal.aborted) throw error;
    } finally {
      this.#next.get(tenant)?.resolve();
      this.#next.delete(tenant);
      this.#awaited.delete(tenant);
    }
  }
}
