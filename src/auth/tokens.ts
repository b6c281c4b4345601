import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { errors, jwtVerify, SignJWT, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import { SCOPES, type Scope } from '../protocol/scopes.ts';
import type { Store } from '../store/store.ts';
import { tokenExpired, unauthorized, type Caller } from './caller.ts';
import type { Vault } from './vault.ts';

const ALGORITHM = 'EdDSA';
const AUDIENCE = 'bulkhead';
const CLOCK_SKEW_SECONDS = 5;
const FIRST_KEY_ID = '1';

/** An admin manages tenants, and is none of them. */
export type Grant = { admin: true } | { admin?: false; tenant: string; scopes?: readonly Scope[] };

export class Tokens {
  readonly #issuer: string;
  readonly #keyId: string;
  readonly #privateKey: KeyObject;
  readonly #publicKey: KeyObject;
  /** Checking a signature costs more than most requests do. */
  readonly #verified = new LRUCache<string, Caller>({ max: 10_000 });

  private constructor(issuer: string, keyId: string, privateKey: KeyObject) {
    this.#issuer = issuer;
    this.#keyId = keyId;
    this.#privateKey = privateKey;
    this.#publicKey = createPublicKey(privateKey);
  }

  /** Makes the signing key on first use. Undefined if the vault's key is not the one that sealed it. */
  static async open({ installation }: Store, vault: Vault, installationId: string): Promise<Tokens | undefined> {
    if ((await installation.signingKeys()).length === 0) {
      const made = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'der' });
      await installation.addSigningKey(FIRST_KEY_ID, vault.seal(`signing key ${FIRST_KEY_ID}`, made));
    }
    const { id, sealed } = (await installation.signingKeys())[0]!;
    try {
      const key = createPrivateKey({ key: vault.open(`signing key ${id}`, sealed), type: 'pkcs8', format: 'der' });
      return new Tokens(`bulkhead:${installationId}`, id, key);
    } catch {
      return undefined;
    }
  }

  mint(grant: Grant, ttlMs: number): Promise<string> {
    return new SignJWT(grant.admin ? { admin: true } : { tenant: grant.tenant, scope: grant.scopes?.join(' ') })
      .setProtectedHeader({ alg: ALGORITHM, kid: this.#keyId, typ: 'JWT' })
      .setIssuer(this.#issuer)
      .setAudience(AUDIENCE)
      .setJti(crypto.randomUUID())
      .setIssuedAt()
      .setExpirationTime(new Date(Date.now() + ttlMs))
      .sign(this.#privateKey);
  }

  async verify(token: string): Promise<Caller> {
    const caller = this.#verified.get(token) ?? toCaller(await this.#claimsOf(token));
    if (caller.expiresAt <= Date.now()) throw tokenExpired();
    this.#verified.set(token, caller);
    return caller;
  }

  async #claimsOf(token: string): Promise<JWTPayload> {
    try {
      const { payload } = await jwtVerify(token, this.#publicKey, {
        algorithms: [ALGORITHM],
        issuer: this.#issuer,
        audience: AUDIENCE,
        requiredClaims: ['exp'],
        clockTolerance: CLOCK_SKEW_SECONDS,
      });
      return payload;
    } catch (error) {
      throw error instanceof errors.JWTExpired
        ? tokenExpired()
        : unauthorized('The token is not valid for this server.');
    }
  }
}

function toCaller({ admin, tenant, scope, jti, iat, exp }: JWTPayload): Caller {
  const token = { tokenId: jti!, issuedAt: iat! * 1000, expiresAt: (exp! + CLOCK_SKEW_SECONDS) * 1000 };
  if (admin === true) return { tenant: undefined, scopes: ['admin'], ...token };
  if (typeof tenant !== 'string') throw unauthorized('The token names no tenant.');
  const named = typeof scope === 'string' ? scope.split(' ') : SCOPES;
  return { tenant, scopes: SCOPES.filter((known) => named.includes(known)), ...token };
}
