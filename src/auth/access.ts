import { setImmediate } from 'node:timers/promises';
import { decodeJwt, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import { BulkheadError } from '../protocol/errors.ts';
import { API_KEY_PREFIX } from '../protocol/identity.ts';
import { signingKeyTopic } from '../store/installation.ts';
import { issuerTopic } from '../store/issuers.ts';
import { topicOf } from '../store/notices.ts';
import type { RevocationRow } from '../store/revocations.ts';
import { toPublicError } from '../store/storage-error.ts';
import type { Store } from '../store/store.ts';
import { signingKeysOf, tokenInvalid, unauthorized, type Caller } from './caller.ts';
import type { Issuers } from './issuers.ts';
import { KEYS_FRESH_MS } from './key-sets.ts';
import type { Notices } from './notices.ts';
import { ALL_TOKENS, subjectsOf } from './revocations.ts';
import { readStanding } from './standing.ts';
import type { Tokens } from './tokens.ts';

const HOLDERS_PER_QUERY = 500;

export interface AccessOptions {
  store: Store;
  tokens: Tokens;
  issuers: Issuers;
  notices: Notices;
}

/** A request, stream or socket that is under way. */
export interface Holder {
  caller: Caller | undefined;
  abort(reason: BulkheadError): void;
}

/**
 * Decides whether a token is good now. The database is asked when a token is first seen, and after that only when a
 * notice concerns it.
 */
export class Access {
  readonly #options: AccessOptions;
  /** Checking a signature costs more than most requests do. */
  readonly #accepted = new LRUCache<string, { caller: Caller; until: number }>({ max: 10_000 });
  readonly #accepting = new Map<string, Promise<Caller>>();
  readonly #topics = new WeakMap<Caller, string[]>();
  /** Those under way. A notice finds nothing of theirs to drop, though it may be about what they have just read. */
  readonly #checks = new Set<{ caller: Caller; isStale: boolean }>();
  #holders: () => Iterable<Holder> = () => [];

  constructor(options: AccessOptions) {
    this.#options = options;
    options.notices.listen((isAbout) => this.#doubt((caller) => this.#topicsOf(caller).some(isAbout)));
  }

  accept(token: string): Caller | Promise<Caller> {
    const known = this.#accepted.get(token);
    if (known && known.until > Date.now()) return known.caller;
    if (!this.#accepting.has(token))
      this.#accepting.set(
        token,
        this.#acceptNew(token).finally(() => this.#accepting.delete(token)),
      );
    return this.#accepting.get(token)!;
  }

  /** Asks the database, and throws unless the caller is still good. */
  async check(caller: Caller): Promise<void> {
    const check = { caller, isStale: true };
    this.#checks.add(check);
    try {
      while (check.isStale) {
        check.isStale = false;
        (await readStanding(this.#options.store, [caller]))(caller);
      }
    } finally {
      this.#checks.delete(check);
    }
  }

  /** From now on, those of `holders` whose token stops being good are aborted. */
  watch(holders: () => Iterable<Holder>): void {
    this.#holders = holders;
  }

  /** `tenant` is empty for admins. Once this resolves, it holds on this server. */
  async revoke(tenant: string, revocation: RevocationRow): Promise<void> {
    await this.#options.store.revocations.add(tenant, revocation);
    await this.#options.notices.catchUp();
  }

  /** Call after a tenant was suspended or deleted: every server checks its tokens again, and this one has done so. */
  recheck(tenant: string): Promise<void> {
    return this.#options.notices.post(topicOf(tenant, ALL_TOKENS));
  }

  async #acceptNew(token: string): Promise<Caller> {
    const { tokens, issuers } = this.#options;
    const claims = unverifiedClaimsOf(token);
    const isOurs = claims.iss === tokens.issuer;
    const caller = await (isOurs ? tokens.verify(token) : issuers.verify(token, claims));
    await this.check(caller);
    // An outside issuer can withdraw its key without a notice.
    const until = Math.min(caller.expiresAt, isOurs ? Infinity : Date.now() + KEYS_FRESH_MS);
    this.#accepted.set(token, { caller, until });
    return caller;
  }

  async #doubt(isConcerned: (caller: Caller) => boolean): Promise<void> {
    for (const check of this.#checks) check.isStale ||= isConcerned(check.caller);
    // Lets a check that has just passed reach the cache and its holder.
    await setImmediate();
    for (const [token, { caller }] of Array.from(this.#accepted)) if (isConcerned(caller)) this.#accepted.delete(token);
    const concerned = Array.from(this.#holders()).filter(({ caller }) => caller && isConcerned(caller));
    for (const holders of Map.groupBy(concerned, ({ caller }) => caller!.tenant).values())
      while (holders.length > 0) await this.#abortRefused(holders.splice(0, HOLDERS_PER_QUERY));
  }

  /** If the database cannot say, all are aborted. Those that were good then connect again. */
  async #abortRefused(holders: Holder[]): Promise<void> {
    const standing = readStanding(
      this.#options.store,
      holders.map(({ caller }) => caller!),
    );
    for (const holder of holders)
      await standing
        .then((judge) => judge(holder.caller!))
        .catch((thrown: unknown) => holder.abort(interruptedBy(thrown)));
  }

  #topicsOf(caller: Caller): string[] {
    if (!this.#topics.has(caller)) {
      const { tenant = '', issuer } = caller;
      const topics = Array.from(subjectsOf(caller).keys(), (subject) => topicOf(tenant, subject));
      topics.push(...signingKeysOf(caller).map(signingKeyTopic));
      if (issuer !== undefined) topics.push(issuerTopic(issuer));
      this.#topics.set(caller, topics);
    }
    return this.#topics.get(caller)!;
  }
}

/** The request may have had an effect, so a client must not simply send it again with a new token. */
function interruptedBy(thrown: unknown): BulkheadError {
  const { type, message, details, cause } = toPublicError(thrown);
  return new BulkheadError(type, message, { details, cause, meta: { interrupted: true } });
}

function unverifiedClaimsOf(token: string): JWTPayload {
  if (token.startsWith(API_KEY_PREFIX))
    throw unauthorized('This is an API key. POST it to /v1/tokens/exchange, and send the token that you get.');
  try {
    return decodeJwt(token);
  } catch {
    throw tokenInvalid();
  }
}
