import { addAbortListener } from 'node:events';
import { clock } from '../../platform/clock.ts';
import { limitExceeded, RETRY_SOON_MS } from '../../protocol/limits.ts';
import type { Share, ShareQueries, SlotKind } from '../../store/shares.ts';
import type { Store } from '../../store/store.ts';
import { Bell } from '../bell.ts';
import { termsOf } from './terms.ts';

/** A server holds this part of the free slots ready, so that most callers get one with no query. */
const SPARE = { part: 1 / 8, most: 64, keptMs: 60_000 };
/** Long enough for another server to hear that its spare slots are wanted, and give them up. */
const HANDOVER_MS = 600;
const REPORT_MS = 1000;

interface Waiter extends PromiseWithResolvers<Disposable> {
  since: number;
  until: number;
}

/** This server's part of one tenant's slots. */
interface Own {
  tenant: string;
  terms: string;
  limit: number;
  used: number;
  usedAt: number;
  /** Never more than the database says that this server holds. */
  granted: number;
  spare: number;
  reported: number;
  waiters: Set<Waiter>;
  /** The database has yet to hear of a change. */
  isStale: boolean;
  isAttended: boolean;
}

/**
 * A limit on things that last, such as streams. Slots are counted in memory. Where servers share a database, each
 * gives out only the slots that it has first reserved there.
 */
export class Slots {
  readonly #kind: SlotKind;
  readonly #store: Store;
  readonly #shares: ShareQueries | undefined;
  readonly #tenants = new Map<string, Own>();
  readonly #changes = new Bell();
  #reportedAt = 0;

  constructor(kind: SlotKind, store: Store, runner: string) {
    this.#kind = kind;
    this.#store = store;
    this.#shares = store.shared ? store.shares(kind, runner) : undefined;
  }

  /** First come, first served. Throws `limit_exceeded` if none is free within `waitMs`. */
  async take(tenant: string, signal: AbortSignal, waitMs = 0): Promise<Disposable> {
    const terms = await termsOf(this.#store, tenant, this.#kind);
    signal.throwIfAborted();
    if (terms.limit === 0) throw limitExceeded(this.#kind, 0);
    const own = this.#adopt(this.#ownOf(tenant), terms);
    if (own.waiters.size === 0 && own.used < own.granted) return this.#occupy(own);

    const since = clock.now();
    const waiter = {
      ...Promise.withResolvers<Disposable>(),
      since,
      until: since + Math.max(waitMs, this.#shares ? HANDOVER_MS : 0),
    };
    own.waiters.add(waiter);
    using _leaving = addAbortListener(signal, () => {
      if (own.waiters.delete(waiter)) waiter.reject(signal.reason);
      this.#attend(own);
    });
    this.#attend(own);
    return await waiter.promise;
  }

  /** Other servers' part is up to a second old. */
  async used(tenant: string): Promise<number> {
    return ((await this.#shares?.usedElsewhere(tenant)) ?? 0) + (this.#tenants.get(tenant)?.used ?? 0);
  }

  /** Others may have given out this server's share while it counted as dead. */
  forgetShares(): void {
    for (const own of this.#tenants.values()) Object.assign(own, { granted: 0, isStale: true });
  }

  /** Gives back the spare slots that another server wants, or that have long gone unused. */
  async rebalance(): Promise<void> {
    const all = [...this.#tenants.values()];
    if (!this.#shares || all.length === 0) return;
    const wanted = new Set(all.some((own) => own.granted > own.used) ? await this.#shares.wantedElsewhere() : []);
    for (const own of all) {
      if (own.isStale || isIdle(own) || (wanted.has(own.tenant) && own.granted > own.used)) this.#attend(own);
    }
    const uses = all
      .filter((own) => own.used !== own.reported)
      .map((own) => [own, own.used] as const)
      .slice(0, 1000);
    if (uses.length === 0 || clock.now() < this.#reportedAt + REPORT_MS) return;
    this.#reportedAt = clock.now();
    await this.#shares.reportUse(uses.map(([own, used]) => [own.tenant, used]));
    for (const [own, used] of uses) own.reported = used;
  }

  #ownOf(tenant: string): Own {
    const found = this.#tenants.get(tenant);
    if (found) return found;
    const counts = { limit: 0, used: 0, usedAt: 0, granted: 0, spare: 0, reported: 0 };
    const own = { tenant, terms: '', ...counts, waiters: new Set<Waiter>(), isStale: false, isAttended: false };
    this.#tenants.set(tenant, own);
    return own;
  }

  /** What was reserved under another limit does not hold. */
  #adopt(own: Own, { id, limit }: { id: string; limit: number }): Own {
    if (own.terms !== id) Object.assign(own, { terms: id, limit, granted: this.#shares ? 0 : limit });
    return own;
  }

  #occupy(own: Own): Disposable {
    own.used++;
    const slot = new DisposableStack();
    slot.defer(() => {
      own.used--;
      own.usedAt = clock.now();
      const hasSurplus = this.#shares && (own.granted - own.used > 2 * own.spare || own.spare === 0);
      // Near the limit every slot goes back, so that another server's caller who has waited longer gets it.
      if (hasSurplus) own.granted = Math.min(own.granted, own.used + own.spare);
      if (hasSurplus || own.waiters.size > 0) this.#attend(own);
      else this.#dropIfUnused(own);
    });
    return slot;
  }

  #attend(own: Own): void {
    own.isStale = true;
    if (own.isAttended) return this.#changes.ring(own.tenant);
    own.isAttended = true;
    const isDone = (): boolean => {
      own.isAttended = own.isStale || own.waiters.size > 0;
      this.#dropIfUnused(own);
      return !own.isAttended;
    };
    this.#changes
      .until(own.tenant, { waitMs: Infinity, signal: new AbortController().signal }, () => this.#serve(own), isDone)
      .catch((error: unknown) => {
        for (const waiter of own.waiters) waiter.reject(error);
        own.waiters.clear();
        Object.assign(own, { isAttended: false, isStale: true });
      });
  }

  async #serve(own: Own): Promise<void> {
    this.#adopt(own, await termsOf(this.#store, own.tenant, this.#kind));
    own.isStale = false;
    const asking = [...own.waiters];
    const askedAt = clock.now();
    const { terms } = own;
    const share = await this.#shares?.resize(own.tenant, (others) => decide(own, others));
    if (share && terms === own.terms)
      Object.assign(own, { granted: Math.min(share.held, own.limit), reported: share.used });

    for (const waiter of own.waiters) {
      if (own.used >= own.granted) break;
      own.waiters.delete(waiter);
      waiter.resolve(this.#occupy(own));
    }
    // Only those who were asked for, so that a slow database refuses nobody.
    for (const waiter of asking) {
      if (waiter.until <= askedAt && own.waiters.delete(waiter))
        waiter.reject(limitExceeded(this.#kind, own.limit, RETRY_SOON_MS));
    }
    // Others must stop leaving slots free for callers who have gone.
    if (share?.wanted && own.waiters.size === 0) own.isStale = true;
  }

  #dropIfUnused(own: Own): void {
    const holdsNothing = own.used === 0 && (!this.#shares || own.granted === 0);
    if (holdsNothing && !own.isAttended && !own.isStale) this.#tenants.delete(own.tenant);
  }
}

const isIdle = (own: Own): boolean =>
  own.used === 0 && own.waiters.size === 0 && own.usedAt < clock.now() - SPARE.keptMs;

/** This server's next share. Callers on other servers who have waited longer come first. */
function decide(own: Own, others: Share[]): Share {
  const waiters = [...own.waiters];
  const since = waiters[0]?.since ?? Infinity;
  const taken = others.reduce((sum, other) => sum + other.held + (other.wanted_since < since ? other.wanted : 0), 0);
  const free = Math.max(0, own.limit - taken - own.used);
  const served = Math.min(waiters.length, free);
  const mayKeepSpare = !isIdle(own) && others.every((other) => other.wanted === 0);
  own.spare = mayKeepSpare ? Math.min(SPARE.most, Math.floor((free - served) * SPARE.part)) : 0;
  const held = own.used + served + own.spare;
  own.granted = Math.min(own.granted, held);
  return { held, used: own.used + served, wanted: waiters.length - served, wanted_since: waiters[served]?.since ?? 0 };
}
