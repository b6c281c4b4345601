import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';
import type { AddressGuard } from '../platform/address-guard.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { Trust } from '../protocol/issuers.ts';

export const KEYS_FRESH_MS = 5 * 60_000;
/** How long keys are still used while their issuer cannot be reached. */
const KEYS_USABLE_MS = 60 * 60_000;
/** Anyone can send a token with an unknown `kid`, so that must not decide how often the issuer is called. */
const COOL_DOWN_MS = 10_000;
const TIMEOUT_MS = 5000;
const MAX_BYTES = 512 * 1024;

export type KeySource = Pick<Trust, 'issuer' | 'jwksUrl'>;

export interface Network {
  guard: AddressGuard;
  /** The hosts that may be asked over plain HTTP, as `host` or `host:port`. */
  allowPrivateHosts: readonly string[];
}

async function fetchJson(address: string, { guard, allowPrivateHosts }: Network): Promise<Record<string, unknown>> {
  const url = new URL(address);
  // Whoever can change the keys on their way can speak for the tenants.
  if (
    url.protocol !== 'https:' &&
    !allowPrivateHosts.some((host) => [url.host, url.hostname].includes(host.toLowerCase()))
  )
    throw new Error(`${address} is not https, and its host is not in BULKHEAD_ALLOW_PRIVATE_HOSTS`);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await guard.fetch(url, { headers: { accept: 'application/json' }, redirect: 'manual', signal });
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += piece.length) > MAX_BYTES) throw new Error(`${address} sent over ${MAX_BYTES / 1024} KB`);
    pieces.push(piece);
  }
  if (response.status !== 200) throw new Error(`${address} answered with HTTP ${response.status}`);
  try {
    return { ...JSON.parse(new TextDecoder().decode(Buffer.concat(pieces))) };
  } catch {
    throw new Error(`${address} did not send JSON`);
  }
}

/** OpenID Connect Discovery 1.0, section 4. */
async function discover(issuer: string, network: Network): Promise<string> {
  const address = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const { issuer: named, jwks_uri } = await fetchJson(address, network);
  if (named !== issuer) throw new Error(`${address} is that of the issuer ${JSON.stringify(named)}`);
  if (typeof jwks_uri !== 'string' || !URL.canParse(jwks_uri)) throw new Error(`${address} has no jwks_uri`);
  return jwks_uri;
}

/** Fails with words for an admin. */
export async function fetchKeys({ issuer, jwksUrl }: KeySource, network: Network): Promise<JWTVerifyGetKey> {
  const address = jwksUrl ?? (await discover(issuer, network));
  const set = await fetchJson(address, network);
  if (!Array.isArray(set.keys)) throw new Error(`${address} did not send a JSON Web Key Set`);
  return createLocalJWKSet(set as unknown as JSONWebKeySet);
}

/**
 * One issuer's public keys. jose's own remote set would not do: it has no discovery, and asks again for every token
 * while the issuer is down.
 */
export class KeySet {
  readonly #fetchKeys: () => Promise<JWTVerifyGetKey>;
  #keys: JWTVerifyGetKey | undefined;
  #fetchedAt = -Infinity;
  #triedAt = -Infinity;
  #isDown = false;
  #trying: Promise<void> | undefined;

  /** `fetchKeys` reports its own failures. */
  constructor(fetchKeys: () => Promise<JWTVerifyGetKey>) {
    this.#fetchKeys = fetchKeys;
  }

  readonly keyFor: JWTVerifyGetKey = async (header, token) => {
    const age = Date.now() - this.#fetchedAt;
    const refreshing = age > KEYS_FRESH_MS ? this.#refresh() : undefined;
    // While the issuer is down, nobody waits for it who can do without.
    if (!this.#isDown || age > KEYS_USABLE_MS) await refreshing;
    try {
      return await this.#usable()(header, token);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      await this.#refresh();
      return this.#usable()(header, token);
    }
  };

  #usable(): JWTVerifyGetKey {
    if (this.#keys && Date.now() - this.#fetchedAt <= KEYS_USABLE_MS) return this.#keys;
    throw new BulkheadError('runtime_unavailable', "The keys of the token's issuer cannot be fetched.");
  }

  async #refresh(): Promise<void> {
    if (Date.now() - this.#triedAt >= COOL_DOWN_MS) {
      this.#triedAt = Date.now();
      this.#trying = this.#fetchKeys().then(
        (keys) => void ([this.#keys, this.#fetchedAt, this.#isDown] = [keys, Date.now(), false]),
        () => void (this.#isDown = true),
      );
    }
    await this.#trying;
  }
}
