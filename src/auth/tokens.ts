import { errors, jwtVerify, SignJWT, type JWTHeaderParameters } from 'jose';

import { clock } from '../platform/clock.ts';
import type { IssuedToken } from '../protocol/identity.ts';
import { SCOPES, type Scope } from '../protocol/scopes.ts';
import type { Store } from '../store/store.ts';
import { tenantNotFound } from '../tenants/tenants.ts';
import { CLOCK_SKEW_MS, tokenExpired, tokenInvalid, unauthorized, type Caller } from './caller.ts';
import type { SigningKeys } from './signing-keys.ts';

const ALGORITHM = 'EdDSA';
const AUDIENCE = 'bulkhead';
/** During an upgrade, a server that knows nothing of narrowing must refuse such a token, not take it for a whole one. */
const NARROWED_AUDIENCE = 'bulkhead:narrowed';

/** Where a token came from, and what it is held to. */
type Origin = Pick<Caller, 'parent' | 'keyId' | 'issuer' | 'binding' | 'subject' | 'narrowing' | 'tenantCreatedAt'>;

/** An admin manages tenants, and is none of them. */
export type Grant = { admin: true } | ({ admin?: false; tenant: string; scopes?: readonly Scope[] } & Origin);

interface Claims {
  admin?: true;
  tenant?: string;
  scope?: string;
  /** `iat` is too coarse to tell a token that was made just after a revocation from one made just before. */
  issuedAt?: number;
  origin?: Origin;
}

/** Makes this installation's own JWTs, and reads them. Whether one has been revoked is for `Access` to say. */
export class Tokens {
  /** The `iss` of all of them. */
  readonly issuer: string;
  readonly #store: Store;
  readonly #keys: SigningKeys;

  constructor(store: Store, keys: SigningKeys, installationId: string) {
    this.issuer = `bulkhead:${installationId}`;
    this.#store = store;
    this.#keys = keys;
  }

  async mint(grant: Grant, ttlMs: number): Promise<string> {
    return (await this.issue(grant, Date.now() + ttlMs)).token;
  }

  async issue(grant: Grant, until: number): Promise<IssuedToken> {
    const [claims, key] = await Promise.all([this.#claimsFor(grant), this.#keys.current()]);
    const [tokenId, exp] = [crypto.randomUUID(), Math.floor(until / 1000)];
    const token = await new SignJWT({ ...claims, issuedAt: clock.now() })
      .setProtectedHeader({ alg: ALGORITHM, kid: key.id, typ: 'JWT' })
      .setIssuer(this.issuer)
      .setAudience(claims.origin?.narrowing ? NARROWED_AUDIENCE : AUDIENCE)
      .setJti(tokenId)
      .setIssuedAt()
      .setExpirationTime(exp)
      .sign(key.privateKey);
    return { token, tokenId, scopes: scopesOf(claims), expiresAt: exp * 1000 };
  }

  async verify(token: string): Promise<Caller> {
    const keyFor = async ({ kid }: JWTHeaderParameters) =>
      (await this.#keys.publicKey(kid)) ?? Promise.reject(tokenInvalid());
    const { payload, protectedHeader } = await jwtVerify<Claims>(token, keyFor, {
      algorithms: [ALGORITHM],
      issuer: this.issuer,
      audience: [AUDIENCE, NARROWED_AUDIENCE],
      requiredClaims: ['exp'],
      clockTolerance: CLOCK_SKEW_MS / 1000,
    }).catch((error: unknown) => {
      if (!(error instanceof errors.JOSEError)) throw error;
      throw error instanceof errors.JWTExpired ? tokenExpired() : tokenInvalid();
    });
    const { admin, tenant, origin, jti, iat, exp, issuedAt = iat! * 1000 } = payload;
    const known = { tokenId: jti!, issuedAt, expiresAt: exp! * 1000 + CLOCK_SKEW_MS, signingKey: protectedHeader.kid };
    if (admin === true) return { tenant: undefined, scopes: ['admin'], ...known };
    if (typeof tenant !== 'string') throw unauthorized('The token names no tenant.');
    return { ...origin, tenant, scopes: scopesOf(payload), ...known };
  }

  async #claimsFor(grant: Grant): Promise<Claims> {
    if (grant.admin) return { admin: true };
    const { admin: _, tenant, scopes, ...origin } = grant;
    origin.tenantCreatedAt ??= (await this.#store.tenants.get(tenant))?.createdAt;
    if (origin.tenantCreatedAt === undefined) throw tenantNotFound(tenant);
    return { tenant, scope: scopes?.join(' '), origin };
  }
}

function scopesOf({ admin, scope }: Claims): Scope[] {
  const named = admin ? [] : (scope?.split(' ') ?? SCOPES);
  return SCOPES.filter((known) => named.includes(known));
}
