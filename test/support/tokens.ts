import { SignJWT } from 'jose';
import { Client } from '../../src/client/index.ts';
import { TestTenant, type TestServer } from './server.ts';

/** The same tenant, with another token or on another server. */
export const using = (tenant: TestTenant, token: string, server = tenant.server) =>
  new TestTenant(server, tenant.id, token);

export const delegated = async (tenant: TestTenant, body: object) =>
  using(tenant, (await tenant.call('createToken', { body })).token);

/** A token that was exchanged for a new API key, with that key. */
export async function throughKey(tenant: TestTenant, more: object = {}) {
  const created = await tenant.call('createKey', { body: { name: 'test', ...more } });
  const { token } = await using(tenant, created.key).call('exchangeKey', { body: {} });
  return { ...created, token };
}

/** With no claims but those that version 0.1.0 wrote. */
export async function olderToken({ installation }: TestServer, claims: object, issuedAt = new Date()) {
  const { id, privateKey } = await installation.signingKeys.current();
  return new SignJWT({ ...claims })
    .setProtectedHeader({ alg: 'EdDSA', kid: id, typ: 'JWT' })
    .setIssuer(`bulkhead:${installation.id}`)
    .setAudience('bulkhead')
    .setJti(crypto.randomUUID())
    .setIssuedAt(issuedAt)
    .setExpirationTime('1h')
    .sign(privateKey);
}

/** `works`, or the message with which the server refuses the token. */
export const verdictOn = (server: TestServer, token: string): Promise<string> =>
  new Client({ url: server.url, token: () => token }).call('getOwnToken', {}).then(
    () => 'works',
    (error) => (error.type === 'unauthorized' ? error.message : Promise.reject(error)),
  );
