import { hash, randomBytes } from 'node:crypto';
import { newId } from '../platform/ids.ts';
import { BulkheadError } from '../protocol/errors.ts';
import {
  API_KEY_PREFIX,
  type CreatedKey,
  type IssuedToken,
  type KeyExchange,
  type NewKey,
} from '../protocol/identity.ts';
import { SCOPES } from '../protocol/scopes.ts';
import type { Store } from '../store/store.ts';
import { checkCeiling } from '../tenants/ceiling.ts';
import { checkActive } from '../tenants/tenants.ts';
import type { Access } from './access.ts';
import { actorOf, requireScope, type Caller } from './caller.ts';
import type { Notices } from './notices.ts';
import { ofKey } from './revocations.ts';
import type { Tokens } from './tokens.ts';

const MAX_KEYS = 10_000;
const NOTE_USE_EVERY_MS = 60_000;

/** A key has 256 random bits, so a fast hash is enough. */
const hashOf = (key: string): string => hash('sha256', key);

const refusal = (message: string): BulkheadError =>
  new BulkheadError('unauthorized', message, {
    details: 'Send "Authorization: Bearer KEY". `bulkhead key create` makes one.',
  });

/** Lasting credentials, which are good for nothing but to get tokens. */
export class ApiKeys {
  readonly #store: Store;
  readonly #tokens: Tokens;
  readonly #access: Access;
  readonly #notices: Notices;

  constructor(store: Store, tokens: Tokens, access: Access, notices: Notices) {
    this.#store = store;
    this.#tokens = tokens;
    this.#access = access;
    this.#notices = notices;
  }

  async create(caller: Caller, { name, scopes: wanted, ttlMs }: NewKey): Promise<CreatedKey> {
    // A key that can make keys outlasts its own expiry and revocation, so that has to be asked for.
    const scopes = wanted ?? SCOPES.filter((scope) => scope !== 'keys:write' && caller.scopes.includes(scope));
    if (scopes.length === 0) throw new BulkheadError('forbidden', 'This token has no other scope to give to a key.');
    for (const scope of scopes) requireScope(caller, scope);
    const { apiKeys } = this.#store.forTenant(caller.tenant!);
    checkCeiling('API keys', await apiKeys.count(), MAX_KEYS);
    const key = API_KEY_PREFIX + randomBytes(32).toString('base64url');
    const createdAt = Date.now();
    const times = { createdAt, expiresAt: createdAt + ttlMs, lastUsedAt: null };
    const record = { id: newId('key'), name, hint: key.slice(-4), scopes, createdBy: actorOf(caller), ...times };
    await apiKeys.insert(record, hashOf(key));
    // A revocation that this server has yet to hear of may have gone through the keys already.
    await this.#access.check(caller).catch(async (error: unknown) => {
      await this.#delete(caller.tenant!, record.id);
      throw error;
    });
    return { ...record, key };
  }

  async exchange(key: string | undefined, { scopes, ttlMs }: KeyExchange): Promise<IssuedToken> {
    if (!key?.startsWith(API_KEY_PREFIX)) throw refusal('This needs an API key.');
    const found = await this.#store.findApiKey(hashOf(key));
    const tenant = found && (await this.#store.tenants.get(found.tenant));
    if (!found || !tenant) throw refusal('The API key is not known, or has been revoked.');
    const now = Date.now();
    if (found.expiresAt <= now) throw refusal('The API key has expired.');
    checkActive(tenant);
    const beyond = scopes?.find((scope) => !found.scopes.includes(scope));
    if (beyond) throw new BulkheadError('forbidden', `The API key does not have the scope ${beyond}.`);
    if (now - (found.lastUsedAt ?? 0) > NOTE_USE_EVERY_MS)
      await this.#store.forTenant(tenant.id).apiKeys.noteUse(found.id);
    const grant = {
      tenant: tenant.id,
      tenantCreatedAt: tenant.createdAt,
      scopes: scopes ?? found.scopes,
      keyId: found.id,
    };
    return this.#tokens.issue(grant, Math.min(now + ttlMs, found.expiresAt));
  }

  async revoke(tenant: string, id: string): Promise<void> {
    if (!(await this.#delete(tenant, id))) {
      throw new BulkheadError('key_not_found', 'This API key does not exist.', {
        details: '`bulkhead key list` shows their ids.',
      });
    }
    await this.#notices.catchUp();
  }

  /** Goes on until none is left, since one can make another meanwhile. */
  async revokeAll(tenant: string, createdUpTo = Number.MAX_SAFE_INTEGER): Promise<void> {
    const { apiKeys } = this.#store.forTenant(tenant);
    for (let ids: string[]; (ids = await apiKeys.idsUpTo(createdUpTo)).length > 0;)
      for (const id of ids) await this.#delete(tenant, id);
    await this.#notices.catchUp();
  }

  #delete(tenant: string, id: string): Promise<boolean> {
    return this.#store.revocations.deleteKey(tenant, id, ofKey(id));
  }
}
