import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from './support/cli.ts';
import { startIssuer } from './support/issuer.ts';
import { useServer } from './support/server.ts';
import { verdictOn } from './support/tokens.ts';

const server = useServer({ env: { BULKHEAD_ALLOW_PRIVATE_HOSTS: '127.0.0.1' } });

const attempt = (token: string, ...args: string[]) =>
  cli(args, { env: { BULKHEAD_URL: server.url, BULKHEAD_TOKEN: token } });
async function run(token: string, ...args: string[]) {
  const { code, stdout, stderr } = await attempt(token, ...args);
  expect(code, stderr).toBe(0);
  return stdout.trimEnd();
}

test.concurrent('a key is made, used in place of a token, listed and revoked', async () => {
  const { token, id } = await server.tenant();
  const key = await run(token, 'key', 'create', 'nightly CI', '--scope', 'keys:read,agents:read', '--ttl', '7d');
  expect(key).toMatch(/^bhk_[\w-]{43}$/);
  expect(await run(key, 'whoami')).toMatch(new RegExp(`^Tenant +${id}\n[^]*Scopes +agents:read keys:read\n`));
  expect(await run(key, 'key', 'ls')).toMatch(
    /^ID +NAME +KEY +EXPIRES +LAST USED +MADE BY +SCOPES\nkey_\w+ +nightly CI +…/,
  );
  const exchanged = JSON.parse(await run(key, 'key', 'exchange', '--scope', 'agents:read', '--json'));
  expect(exchanged).toMatchObject({ scopes: ['agents:read'] });
  await run(token, 'key', 'revoke', key);
  expect(await verdictOn(server, exchanged.token)).toContain('revoked');
  expect(await attempt(key, 'whoami')).toMatchObject({ code: 1, stderr: expect.stringContaining('has been revoked') });
});

test.concurrent('a token is delegated, and revoked by itself or by its owner', async () => {
  const { token, id } = await server.tenant();
  const [alice, bob] = await Promise.all(['alice', 'bob'].map((owner) => run(token, 'delegate', '--owner', owner)));
  await run(token, 'revoke', `Bearer ${alice}`);
  expect([await verdictOn(server, alice!), await verdictOn(server, bob!)]).toEqual([
    expect.stringContaining('revoked'),
    'works',
  ]);
  const admin = await server.mint({ admin: true });
  // Neither would end it.
  expect((await attempt(admin, 'revoke', '--admin', bob!)).stderr).toContain(`--tenant ${id}`);
  expect((await attempt(token, 'revoke', admin)).stderr).toContain('--admin');
  await run(admin, 'revoke', '--tenant', id, '--owner', 'bob');
  expect(await verdictOn(server, bob!)).toContain('revoked');
});

test.concurrent('an admin trusts an issuer from a file as Windows saves it, and rotates the signing key', async () => {
  await using issuer = await startIssuer();
  const [admin, file] = [await server.mint({ admin: true }), join(server.folder, 'issuer.json')];
  writeFileSync(
    file,
    `\uFEFF${JSON.stringify(issuer.trust({ tenants: ['default'] }), null, 2).replaceAll('\n', '\r\n')}`,
  );
  await run(admin, 'issuer', 'put', 'login', file);
  expect(await verdictOn(server, await issuer.sign())).toBe('works');
  expect(await run(admin, 'issuer', 'list')).toMatch(/\nlogin +http\S+ +\S+ +default +agents:read$/);
  await run(admin, 'key', 'signing', 'rotate');
  expect(await run(admin, 'key', 'signing', 'list')).toMatch(/\n2 +signs .*\n1 +verifies /);
});

test.concurrent('a key that does not exist is answered with the one list that has its kind', async () => {
  const [{ token }, admin] = [await server.tenant(), await server.mint({ admin: true })];
  const lists = async (...args: [string, ...string[]]) => (await attempt(...args)).stderr.match(/`.+?`/g);
  expect(await lists(token, 'key', 'revoke', 'key_none')).toEqual(['`bulkhead key list`']);
  expect(await lists(admin, 'key', 'signing', 'retire', '99')).toEqual(['`bulkhead key signing list`']);
});
