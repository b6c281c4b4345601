import { LRUCache } from 'lru-cache';

const HASH_LENGTH = 64;
/** What has gone unused for this long is given back. Much of it is of workspaces that are gone. */
const UNUSED_MS = 3 * 60_000;
const PURGE_EVERY_MS = 30_000;

/** Keyed by tenant and hash, so that knowing a hash gets a tenant nothing of another's. One bound holds for all tenants. */
export class HashCache<Value extends object> {
  readonly #values: LRUCache<string, Value>;
  #isPurgeDue = false;

  constructor(maxSize: number, sizeOf: (value: Value) => number) {
    this.#values = new LRUCache({
      maxSize,
      sizeCalculation: sizeOf,
      ttl: UNUSED_MS,
      ttlResolution: 1000,
      updateAgeOnGet: true,
      perf: performance,
    });
  }

  get size(): number {
    return this.#values.size;
  }

  get(tenant: string, hash: string): Value | undefined {
    return this.#values.get(hash + tenant);
  }

  set(tenant: string, hash: string, value: Value): void {
    this.#values.set(hash + tenant, value);
    this.#purgeLater();
  }

  delete(tenant: string, hash: string): void {
    this.#values.delete(hash + tenant);
  }

  forget(tenants: ReadonlySet<string>): void {
    // `keys` leaves out what is stale.
    this.#values.purgeStale();
    for (const key of Array.from(this.#values.keys()))
      if (tenants.has(key.slice(HASH_LENGTH))) this.#values.delete(key);
  }

  /** One timer for all entries, and none once they are gone, so that a cache needs no closing. */
  #purgeLater(): void {
    if (this.#isPurgeDue) return;
    this.#isPurgeDue = true;
    setTimeout(() => {
      this.#isPurgeDue = false;
      this.#values.purgeStale();
      if (this.size > 0) this.#purgeLater();
    }, PURGE_EVERY_MS).unref();
  }
}
