import { hash } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { Client } from '../../src/client/index.ts';
import { SCOPES } from '../../src/protocol/scopes.ts';
import { eventually, type TestServer } from '../support/server.ts';
import { throughKey, using, verdictOn } from '../support/tokens.ts';

const DAY_MS = 86_400_000;

export function keyCases(server: TestServer) {
  const exchange = (key: string, body = {}) =>
    new Client({ url: server.url, token: key }).call('exchangeKey', { body });

  test('a key is shown once, stored as a hash, and lasts 90 days', async () => {
    const tenant = await server.tenant();
    const { key, ...record } = await tenant.call('createKey', { body: { name: 'ci' } });
    expect(record).toMatchObject({ hint: key.slice(-4), expiresAt: record.createdAt + 90 * DAY_MS, lastUsedAt: null });
    expect(record.scopes).toEqual(SCOPES.filter((scope) => scope !== 'keys:write'));
    expect(record.createdBy).toEqual({ tokenId: (await tenant.call('getOwnToken', {})).tokenId });
    expect((await tenant.call('listKeys', {})).items).toEqual([record]);

    const { token } = await exchange(key);
    expect(await using(tenant, token).call('getOwnToken', {})).toMatchObject({ tenant: tenant.id, keyId: record.id });
    const stored = await server.installation.store.findApiKey(hash('sha256', key));
    expect(stored).toMatchObject({ id: record.id, lastUsedAt: expect.any(Number) });
    const kept = JSON.stringify([stored, await tenant.call('listAudit', {}), server.process.output]);
    expect(kept).toContain('key.create');
    for (const secret of [key, token]) expect(kept).not.toContain(secret);
  });

  test('a key is never wider than the token that made it, nor its token than the key', async () => {
    const tenant = await server.tenant();
    const maker = using(tenant, await server.mint({ tenant: tenant.id, scopes: ['keys:write', 'agents:read'] }));
    const wider = maker.call('createKey', { body: { name: 'x', scopes: ['agents:read', 'agents:write'] } });
    await expect(wider).rejects.toMatchObject({ type: 'forbidden', message: expect.stringContaining('agents:write') });
    const { key, scopes, expiresAt } = await maker.call('createKey', { body: { name: 'x', ttlMs: 600_000 } });
    expect(scopes).toEqual(['agents:read']);
    await expect(exchange(key, { scopes: ['keys:write'] })).rejects.toMatchObject({ type: 'forbidden' });
    expect((await exchange(key, { ttlMs: DAY_MS })).expiresAt).toBe(expiresAt - (expiresAt % 1000));
    await expect(exchange(key, { ttlMs: DAY_MS + 1 })).rejects.toMatchObject({ type: 'invalid_request' });
  });

  test('only a live key is exchanged, and a key is no token', async () => {
    const tenant = await server.tenant();
    const { key, id } = await tenant.call('createKey', { body: { name: 'brief', ttlMs: 1000 } });
    await eventually(() => exchange(key).catch(({ message }) => message)).toBe('The API key has expired.');
    for (const wrong of [tenant.token, `${key}x`, id])
      await expect(exchange(wrong)).rejects.toMatchObject({ type: 'unauthorized' });
    expect(await verdictOn(server, key)).toContain('/v1/tokens/exchange');
    await expect(tenant.call('deleteKey', { params: { key } })).rejects.toThrow('not the key');
  });

  test('a client with a key exchanges it once, and again when its token ends early or grows old', async () => {
    const tenant = await server.tenant();
    const { key, id } = await throughKey(tenant);
    const client = new Client({ url: server.url, token: key });
    const tokenId = async () => (await client.call('getOwnToken', {})).tokenId;
    const [first, ...others] = await Promise.all([tokenId(), tokenId(), tokenId()]);
    expect(others).toEqual([first, first]);
    await tenant.call('revokeTokens', { body: { tokenId: first } });
    const second = await tokenId();
    expect(second).not.toBe(first);
    {
      using _later = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_700_000);
      expect(await tokenId()).not.toBe(second);
    }
    await tenant.call('deleteKey', { params: { key: id } });
    await expect(tokenId()).rejects.toThrow('has been revoked');
  });

  test('a client does not send again a command that a revocation cut off', async () => {
    const tenant = await server.tenant();
    const client = new Client({ url: server.url, token: (await throughKey(tenant)).key });
    const params = { workspace: (await client.call('createWorkspace', { body: { provider: 'local' } })).id };
    const running = client
      .call('exec', { params, body: { command: 'echo ran >> runs; sleep 50' } })
      .catch((error) => error);
    const runs = async () => (await tenant.call('exec', { params, body: { command: 'cat runs' } })).stdout;
    await eventually(runs).toBe('ran\n');
    await tenant.call('revokeTokens', { body: { tokenId: (await client.call('getOwnToken', {})).tokenId } });
    expect(await running).toMatchObject({ type: 'unauthorized', meta: { interrupted: true } });
    expect(await runs()).toBe('ran\n');
  });
}
