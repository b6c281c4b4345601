import { errors, jwtVerify, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Logger } from '../platform/logger.ts';
import { Label } from '../protocol/common.ts';
import { BulkheadError, isErrorOf } from '../protocol/errors.ts';
import type { Issuer, IssuerBody, Trust } from '../protocol/issuers.ts';
import type { Store } from '../store/store.ts';
import { tenantNotFound } from '../tenants/tenants.ts';
import { CLOCK_SKEW_MS, tokenExpired, tokenInvalid, unauthorized, type Caller } from './caller.ts';
import { fetchKeys, KeySet, type KeySource, type Network } from './key-sets.ts';
import type { Notices } from './notices.ts';
import { checkRequired, readClaims, requiredLabel } from './outside-claims.ts';

/** None with a shared secret, for which a published key could be passed off. */
const ALGORITHMS = ['RS', 'PS', 'ES']
  .flatMap((kind) => [256, 384, 512].map((bits) => kind + bits))
  .concat('EdDSA', 'Ed25519');

export interface IssuersOptions extends Network {
  store: Store;
  notices: Notices;
  logger: Logger;
}

const issuerNotFound = (): BulkheadError => new BulkheadError('issuer_not_found', 'This issuer does not exist.');

function reasonOf(error: unknown): string {
  const { message, cause } = error as Error;
  return (cause instanceof Error && cause.message) || message;
}

/** The outside issuers that an admin has bound to tenants. */
export class Issuers {
  readonly #options: IssuersOptions;
  readonly #keySets = new LRUCache<string, KeySet>({ max: 1000 });

  constructor(options: IssuersOptions) {
    this.#options = options;
  }

  /** Fetches its keys first, so that a wrong address shows now and not at somebody's login. */
  async put(name: string, { tenants, name: _name, updatedAt: _updatedAt, ...trust }: IssuerBody): Promise<Issuer> {
    const { store, notices } = this.#options;
    for (const { id } of tenants) if (!(await store.tenants.get(id))) throw tenantNotFound(id);
    const earlier = await store.issuers.get(name);
    // Taking a tenant from an issuer must work while that issuer is down.
    if (earlier?.issuer !== trust.issuer || earlier.jwksUrl !== trust.jwksUrl) {
      await fetchKeys(trust, this.#options).catch((error: unknown) => {
        if (error instanceof BulkheadError) throw error;
        throw new BulkheadError('invalid_request', `The issuer's keys cannot be fetched: ${reasonOf(error)}`);
      });
    }
    await store.issuers.put(name, trust, tenants);
    await notices.catchUp();
    return this.get(name);
  }

  async get(name: string): Promise<Issuer> {
    return (await this.#options.store.issuers.get(name)) ?? Promise.reject(issuerNotFound());
  }

  async delete(name: string): Promise<void> {
    if (!(await this.#options.store.issuers.delete(name))) throw issuerNotFound();
    await this.#options.notices.catchUp();
  }

  /** Several records can share an `iss`, as when two tenants trust one CI service. Exactly one has to fit. */
  async verify(token: string, unverified: JWTPayload): Promise<Caller> {
    const iss = Label.safeParse(unverified.iss).data;
    const records = iss === undefined ? [] : await this.#options.store.issuers.withIss(iss);
    const meant = records.filter(({ trust }) => [unverified.aud].flat().includes(trust.audience));
    const tried = await Promise.allSettled(
      (meant.length > 0 ? meant : records.slice(0, 1)).map(({ name, trust }) => this.#verifyAs(name, trust, token)),
    );
    const callers = tried.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const refusals = tried.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
    const undecided = refusals.find((refusal) => !isErrorOf(refusal, 'unauthorized'));
    if (callers.length > 1) throw unauthorized('The token fits more than one of the trusted issuers.');
    if (undecided || !callers[0]) throw undecided ?? refusals[0] ?? tokenInvalid();
    return callers[0];
  }

  async #verifyAs(name: string, trust: Trust, token: string): Promise<Caller> {
    const { payload } = await jwtVerify(token, this.#keySetOf(trust).keyFor, {
      algorithms: ALGORITHMS,
      issuer: trust.issuer,
      audience: trust.audience,
      requiredClaims: ['exp', 'iat'],
      clockTolerance: CLOCK_SKEW_MS / 1000,
    }).catch((error: unknown) => {
      if (error instanceof BulkheadError) throw error;
      if (error instanceof errors.JWTExpired) throw tokenExpired();
      // Claims are checked after the signature, so only the issuer's own users are told more.
      if (!(error instanceof errors.JWTClaimValidationFailed)) throw tokenInvalid();
      throw unauthorized(`The token's claim "${error.claim}" is missing, or does not fit.`);
    });
    checkRequired(payload, trust);
    const claim = trust.tenantClaim === undefined ? undefined : requiredLabel(payload, trust.tenantClaim);
    const binding = await this.#options.store.issuers.findBinding(name, trust, claim);
    if (!binding) throw unauthorized("The token's issuer does not speak for this tenant.");
    return { ...readClaims(token, payload, trust), tenant: binding.tenant, issuer: name, binding: binding.id };
  }

  #keySetOf({ issuer, jwksUrl }: KeySource): KeySet {
    const id = JSON.stringify([issuer, jwksUrl]);
    const fetchAndReport = () =>
      fetchKeys({ issuer, jwksUrl }, this.#options).catch((error: unknown) => {
        this.#options.logger.warn({ issuer, reason: reasonOf(error) }, "Could not fetch an issuer's keys");
        throw error;
      });
    if (!this.#keySets.has(id)) this.#keySets.set(id, new KeySet(fetchAndReport));
    return this.#keySets.get(id)!;
  }
}
