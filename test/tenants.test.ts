import { generateKeyPairSync } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeJwt, SignJWT, UnsecuredJWT } from 'jose';
import { sql } from 'kysely';
import { expect, test, vi } from 'vitest';
import { Client } from '../src/client/index.ts';
import { Secrets } from '../src/tenants/secrets.ts';
import { cli } from './support/cli.ts';
import { useDatabaseOf } from './support/database.ts';
import { bash, MODEL, useServer } from './support/server.ts';
import { using } from './support/tokens.ts';

const server = useServer();
const database = useDatabaseOf(server);

const listAgents = (token: string) => new Client({ url: server.url, token }).call('listAgents', {});
const mint = (...args: string[]) => cli(['token', '--data-dir', server.dataDir, ...args]);

test('a new tenant gets virtual, and nothing of the operator', async () => {
  const body = { id: 'acme', limits: { workspaces: 3, openStreams: 4 } };
  expect(await server.admin.call('createTenant', { body })).toMatchObject({
    providers: ['virtual'],
    operatorModels: false,
    operatorProviders: [],
  });
  await expect(server.admin.call('createTenant', { body })).rejects.toMatchObject({ type: 'tenant_exists' });

  const params = { tenant: 'acme' };
  await server.admin.call('updateTenant', { params, body: { operatorModels: true, limits: { workspaces: null } } });
  expect(await server.admin.call('getTenant', { params })).toMatchObject({
    providers: ['virtual'],
    operatorModels: true,
    limits: { workspaces: null, openStreams: 4 },
  });
  await expect(server.admin.call('updateTenant', { params, body: { providers: ['docker'] } })).rejects.toThrow(
    /no sandbox provider "docker"/,
  );
  expect((await server.admin.call('listTenants', { query: { limit: 2 } })).items.map(({ id }) => id)).toEqual([
    'acme',
    'default',
  ]);
});

test('a grant that is taken back also ends the use of older workspaces', async () => {
  const tenant = await server.tenant();
  const chat = tenant.chat('host');
  await chat.results([bash('true')]);
  await server.admin.call('updateTenant', { params: { tenant: tenant.id }, body: { providers: ['virtual'] } });
  await expect(chat.send([])).rejects.toMatchObject({ type: 'forbidden' });
  await tenant.agent('host');
  expect(await chat.results([bash('echo ran')])).toEqual([expect.stringContaining('may not use the local provider')]);
});

test('an agent can be read, changed and put back', async () => {
  const tenant = await server.tenant();
  const params = { name: 'coder' };
  const agent = await tenant.call('getAgent', { params });
  expect(agent).toMatchObject({
    model: MODEL,
    maxAttempts: 10,
    timeoutMs: 3_600_000,
    sandbox: { provider: 'virtual' },
  });
  await tenant.call('putAgent', { params, body: { ...agent, instructions: 'New\0' } });
  expect((await tenant.call('listAgents', {})).items[0]).toMatchObject({
    instructions: 'New\0',
    createdAt: agent.createdAt,
  });
});

test('secrets are write-only, and encrypted in files that only their owner can read', async () => {
  const tenant = await server.tenant();
  const params = { secret: 'TOKEN' };
  await tenant.call('putSecret', { params, body: { value: 'plain-to-see' } });
  expect((await tenant.call('listSecrets', {})).items).toEqual([{ name: 'TOKEN', updatedAt: expect.any(Number) }]);
  expect((await tenant.fetch('GET', '/v1/secrets/TOKEN')).status).toBe(405);
  const files = readdirSync(server.dataDir).filter((name) => /^(bulkhead|master)/.test(name));
  expect(files).toContain('bulkhead.db-wal');
  for (const name of files) {
    expect(statSync(join(server.dataDir, name)).mode & 0o077).toBe(0);
    // Closing any file of SQLite's would drop this process's locks on it, but the journal has none.
    if (name.endsWith('-wal')) expect(readFileSync(join(server.dataDir, name), 'latin1')).not.toContain('plain-to-see');
  }
  await tenant.call('deleteSecret', { params });
  await expect(tenant.call('deleteSecret', { params })).rejects.toMatchObject({ type: 'secret_not_found' });
});

test("a stored model key is not sent to a new address, and secrets:write alone sets no model's address", async () => {
  const tenant = await server.tenant();
  const put = (secret: string, value: string, holder = tenant) =>
    holder.call('putSecret', { params: { secret }, body: { value } });
  const [first, second] = [`${server.model.url}/first`, `${server.model.url}/second`];
  const keeper = using(tenant, await server.mint({ tenant: tenant.id, scopes: ['secrets:write'] }));
  await put('GOOGLE_API_KEY', 'key', keeper);
  await expect(put('GEMINI_BASE_URL', first, keeper)).rejects.toThrow('agents:write');
  await put('GEMINI_BASE_URL', first);
  {
    using _earlier = vi.spyOn(Date, 'now').mockReturnValue(Date.now() - 11 * 60_000);
    const { store, vault } = server.installation;
    await new Secrets(store, vault).put(tenant.id, 'GOOGLE_API_KEY', { value: 'key' });
  }
  await put('GEMINI_BASE_URL', first);
  // It would be used first, but could be deleted again.
  await put('GEMINI_API_KEY', 'decoy');
  for (const name of ['GEMINI_BASE_URL', 'GOOGLE_BASE_URL'])
    await expect(put(name, second)).rejects.toThrow('the stored GOOGLE_API_KEY');
  await put('GOOGLE_API_KEY', 'key');
  await put('GEMINI_BASE_URL', second);
});

test('a tenant has at most 1,000 secrets and 10,000 API keys', async () => {
  const tenant = await server.tenant();
  const put = (secret: string) => tenant.call('putSecret', { params: { secret }, body: { value: 'a' } });
  const makeKey = () => tenant.call('createKey', { body: { name: 'a' } });
  const upTo = (count: number) =>
    sql`with recursive many (n) as (select 1 union all select n + 1 from many where n < ${count}) select n from many`;
  await sql`insert into secrets (tenant, name, sealed, updated_at)
    select ${tenant.id}, 'S' || n, x'00', 0 from (${upTo(999)})`.execute(database.db);
  await sql`insert into api_keys (tenant, id, name, hash, hint, scopes, created_by, created_at, expires_at)
    select ${tenant.id}, n, n, n, n, '[]', '{}', 0, 0 from (${upTo(9999)})`.execute(database.db);
  await Promise.all([put('LAST'), makeKey()]);
  await expect(put('MORE')).rejects.toThrow('at most 1000 secrets');
  await expect(makeKey()).rejects.toThrow('at most 10000 API keys');
  await put('LAST');
});

test('a token that this server did not sign is refused', async () => {
  const claims = decodeJwt(await server.mint({ tenant: 'default' }));
  const forgeries = [
    new UnsecuredJWT(claims).encode(),
    await new SignJWT(claims).setProtectedHeader({ alg: 'HS256', kid: '1' }).sign(new Uint8Array(32)),
    await new SignJWT(claims)
      .setProtectedHeader({ alg: 'EdDSA', kid: '1' })
      .sign(generateKeyPairSync('ed25519').privateKey),
  ];
  for (const token of forgeries) await expect(listAgents(token)).rejects.toMatchObject({ type: 'unauthorized' });
});

test('a token works for 5 s past its expiry, and its streams end then', async () => {
  const tenant = await server.tenant();
  const chat = tenant.chat();
  await chat.run([]);
  const token = await server.mint({ tenant: tenant.id }, -2000);
  const stream = await tenant.fetch('GET', `${chat.path}?view=updates&live=sse&offset=-1`, undefined, {
    authorization: `Bearer ${token}`,
  });
  expect(await stream.text()).toContain('submission-settled');
  await expect(listAgents(token)).rejects.toThrow('expired');
});

test('`token` prints a token and nothing else, with the scopes and life that were asked for', async () => {
  const { stdout, stderr } = await mint(
    '--tenant',
    'default',
    '--scope',
    'agents:read',
    'secrets:read',
    '--ttl',
    '90s',
  );
  expect({ stdout, stderr }).toEqual({ stdout: expect.stringMatching(/^[\w.-]+\n$/), stderr: '' });
  const { exp, iat, scope } = decodeJwt(stdout.trim());
  expect(scope).toBe('agents:read secrets:read');
  expect(exp! - iat!).toBeOneOf([89, 90]);
  expect((await listAgents(stdout.trim())).items).toMatchObject([{ name: 'coder' }]);
});

test.concurrent.each([
  [[], /--admin, or --tenant/],
  [['--tenant', 'nobody'], /"nobody" does not exist/],
  [['--tenant', 'default', '--scope', 'all'], /--scope.*agents:read/],
  [['--admin', '--ttl', 'soon'], /--ttl must be a duration/],
  [['--admin', '--data-dir', '/nowhere'], /holds no Bulkhead data/],
])('`token %s` says what is wrong', async (args, message) => {
  expect(await mint(...args)).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(message) });
});
