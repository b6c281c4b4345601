import { LRUCache } from 'lru-cache';
import { limitExceeded } from '../../protocol/limits.ts';
import { toPublicError } from '../../store/storage-error.ts';
import type { Store } from '../../store/store.ts';
import { termsOf } from './terms.ts';

const MIN_STOPS_PER_MINUTE = 1200;
const MINUTE_MS = 60_000;

/** Requests that this server has taken from a tenant's minute. */
interface Block {
  terms: string;
  left: number;
  /** The minute had none left to take. */
  isSpent: boolean;
  endsAt: number;
}

/** `requestsPerMinute`. A server takes requests from the database in blocks, and hands them out from memory. */
export class RequestRate {
  readonly #store: Store;
  readonly #blocks = new LRUCache<string, Block>({ max: 100_000 });
  readonly #stops = new LRUCache<string, { count: number }>({
    max: 100_000,
    ttl: MINUTE_MS,
    memoMethod: () => ({ count: 0 }),
  });
  readonly #taking = new Map<string, Promise<void>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Counts one request, or throws `limit_exceeded`. */
  async admit(tenant: string): Promise<void> {
    for (;;) {
      const { id, limit } = await termsOf(this.#store, tenant, 'requestsPerMinute');
      if (limit === Infinity) return;
      const block = this.#current(tenant, id);
      if (block?.isSpent) throw limitExceeded('requestsPerMinute', limit, Math.ceil(block.endsAt - performance.now()));
      if (block && block.left > 0) {
        block.left--;
        return;
      }
      const taking = this.#taking.get(tenant) ?? this.#take(tenant, id).finally(() => this.#taking.delete(tenant));
      this.#taking.set(tenant, taking);
      try {
        await taking;
      } catch (error) {
        // What has been stored must stay readable on a full disk.
        if (toPublicError(error).type === 'storage_full') return;
        throw error;
      }
    }
  }

  /** For a request that stops or deletes something. End users are counted apart, so they cannot use up the tenant's. */
  async admitStop(tenant: string, byEndUser: boolean): Promise<void> {
    // Even one that fails can leave an entry in the audit log, so this grows only with the tenant's limit.
    const allowed = Math.max(MIN_STOPS_PER_MINUTE, (await termsOf(this.#store, tenant, 'requestsPerMinute')).limit);
    const key = `${tenant} ${byEndUser}`;
    if (++this.#stops.memo(key).count <= allowed) return;
    const remedy = 'That many requests to stop or delete things are let in beside the limit. Wait for the next minute.';
    throw limitExceeded('requestsPerMinute', allowed, Math.ceil(this.#stops.getRemainingTTL(key)), remedy);
  }

  /** Counts what other servers have taken and not yet handed out. */
  async used(tenant: string): Promise<number> {
    const { id, limit } = await termsOf(this.#store, tenant, 'requestsPerMinute');
    if (limit === Infinity) return 0;
    return Math.max(0, (await this.#store.requestWindows.taken(tenant)) - (this.#current(tenant, id)?.left ?? 0));
  }

  #current(tenant: string, terms: string): Block | undefined {
    const block = this.#blocks.get(tenant);
    return block?.terms === terms && block.endsAt > performance.now() ? block : undefined;
  }

  async #take(tenant: string, terms: string): Promise<void> {
    const askedAt = performance.now();
    const { count, leftMs } = await this.#store.requestWindows.take(tenant);
    // A block must not outlast its minute, and a refusal must not end before it.
    const endsAt = (count > 0 ? askedAt : performance.now()) + leftMs;
    this.#blocks.set(tenant, { terms, left: count, isSpent: count === 0, endsAt });
  }
}
