import { randomBytes } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeProtectedHeader } from 'jose';
import { describe, expect, test } from 'vitest';
import { MASTER_KEY_SETTING } from '../src/auth/master-key-rotation.ts';
import { fingerprintOf, Vault } from '../src/auth/vault.ts';
import { readConfig } from '../src/control-plane/config.ts';
import { readMasterKeys, unlock } from '../src/control-plane/installation.ts';
import { Secrets } from '../src/tenants/secrets.ts';
import { hasPostgres } from './support/postgres.ts';
import { eventually, useServer, type TestTenant } from './support/server.ts';
import { TestSocket } from './support/sockets.ts';
import { delegated, throughKey, using, verdictOn } from './support/tokens.ts';

const newKey = () => randomBytes(32).toString('base64');
const put = (tenant: TestTenant, secret: string) =>
  tenant.call('putSecret', { params: { secret }, body: { value: `value of ${secret}` } });

/** Makes the server open a secret, and so fails if it cannot. */
const use = (tenant: TestTenant, secret: string) => tenant.agent('user', { sandbox: { env: { A: { secret } } } });

async function expectSealedUnder(key: string, tenant: TestTenant, names: string[]) {
  const secrets = new Secrets(tenant.server.installation.store, new Vault(Buffer.from(key, 'base64')));
  expect(await secrets.read(tenant.id, names)).toEqual(new Map(names.map((name) => [name, `value of ${name}`])));
}

describe('with a key file', () => {
  const server = useServer();
  const file = () => join(server.dataDir, 'master.key');

  test('one call rotates the master key, keeps the old one for backups, and counts what is damaged', async () => {
    const tenant = await server.tenant();
    // More than one page of rows.
    const names = Array.from({ length: 205 }, (_, n) => `S${n}`);
    const { store, vault } = server.installation;
    for (const name of names) await new Secrets(store, vault).put(tenant.id, name, { value: `value of ${name}` });
    await store.forTenant(tenant.id).secrets.put('DAMAGED', randomBytes(40), undefined);
    const old = readFileSync(file(), 'utf8');

    const { oldKeyFile, ...counts } = await server.admin.call('rotateMasterKey', {});
    expect(counts).toMatchObject({ resealed: names.length + 1, unreadable: 1 });
    expect(readFileSync(oldKeyFile!, 'utf8')).toBe(old);
    for (const path of [file(), oldKeyFile!]) expect(statSync(path).mode & 0o077).toBe(0);
    await expectSealedUnder(readFileSync(file(), 'utf8'), tenant, names);
    await use(tenant, 'S204');
    await expect(unlock(store, { current: Buffer.from(old, 'base64'), next: undefined })).rejects.toThrow(
      'does not fit',
    );
  });

  test('a rotation that a crash cut off leaves a server that starts, and the next one finishes it', async () => {
    const tenant = await server.tenant();
    await put(tenant, 'BEFORE');
    await server.stop('SIGKILL');
    const next = newKey();
    writeFileSync(`${file()}.next`, `${next}\r\n`);
    await server.installation.store.installation.set(MASTER_KEY_SETTING, fingerprintOf(Buffer.from(next, 'base64')));
    // Neither key is enough by itself.
    for (const key of [next, readFileSync(file(), 'utf8')]) {
      const keys = readMasterKeys(readConfig({ BULKHEAD_MASTER_KEY: key }));
      await expect(unlock(server.installation.store, keys)).rejects.toThrow('does not fit');
    }

    await server.start();
    await use(tenant, 'BEFORE');
    await put(tenant, 'BETWEEN');
    await server.admin.call('rotateMasterKey', {});
    expect(readFileSync(file(), 'utf8').trim()).toBe(next);
    await expectSealedUnder(next, tenant, ['BEFORE', 'BETWEEN']);
    await server.crashAndRestart();
    await use(tenant, 'BEFORE');
  });
});

describe.skipIf(!hasPostgres)('with two replicas', () => {
  const [old, next] = [newKey(), newKey()];
  const first = useServer({ database: 'postgres', env: { BULKHEAD_MASTER_KEY: old, BULKHEAD_NEXT_MASTER_KEY: next } });
  const second = useServer(() => ({ env: { ...first.env, BULKHEAD_NEXT_MASTER_KEY: '' } }));

  test('the master key changes only once both hold the next, and both serve throughout', async () => {
    const tenant = await first.tenant();
    await put(tenant, 'FIRST');
    await expect(second.admin.call('rotateMasterKey', {})).rejects.toThrow('no next master key');
    await expect(first.admin.call('rotateMasterKey', {})).rejects.toThrow('1 of the 2 servers do not have');
    await put(tenant, 'SECOND');
    await expectSealedUnder(old, tenant, ['FIRST', 'SECOND']);

    await second.stop();
    second.env.BULKHEAD_NEXT_MASTER_KEY = next;
    await second.start();
    const names = ['FIRST', 'SECOND'];
    const rotation = { done: false };
    const rotating = first.admin.call('rotateMasterKey', {}).finally(() => (rotation.done = true));
    for (const both = [tenant, using(tenant, tenant.token, second)]; !rotation.done; both.reverse()) {
      names.push(`S${names.length}`);
      await put(both[0]!, names.at(-1)!);
      await use(both[1]!, names.at(-1)!);
    }
    expect(await rotating).toMatchObject({ unreadable: 0 });
    await expectSealedUnder(next, tenant, names);

    await second.stop();
    await expect((Object.assign(second.env, { BULKHEAD_NEXT_MASTER_KEY: '' }), second.start())).rejects.toThrow(
      'does not fit',
    );
    second.env.BULKHEAD_MASTER_KEY = next;
    await second.start();
    await use(using(tenant, tenant.token, second), 'FIRST');
  });

  test('a new signing key works on both at once, and the old one until it is retired', async () => {
    const tenant = await first.tenant();
    const { key } = await throughKey(tenant);
    const socket = await TestSocket.open(`${second.url}${tenant.chat().path}/socket`, tenant.token);
    const retire = (signingKey: string) => first.admin.call('deleteSigningKey', { params: { signingKey } });
    await expect(retire('1')).rejects.toMatchObject({ type: 'rotation_refused' });

    expect(await first.admin.call('createSigningKey', {})).toMatchObject({ id: '2', current: true });
    const fresh = (await delegated(using(tenant, key, second), { owner: 'a' })).token;
    expect(decodeProtectedHeader(fresh).kid).toBe('2');
    expect([await verdictOn(first, fresh), await verdictOn(second, tenant.token)]).toEqual(['works', 'works']);

    const child = (await delegated(tenant, { owner: 'a' })).token;
    expect([decodeProtectedHeader(child).kid, await verdictOn(second, child)]).toEqual(['2', 'works']);

    await retire('1');
    expect(await socket.closed).toMatchObject({ code: 4401 });
    await eventually(() => verdictOn(second, tenant.token)).not.toBe('works');
    await eventually(() => verdictOn(second, child)).toContain('its parent');
    expect(await verdictOn(second, fresh)).toBe('works');
    for (const server of [first, second]) server.admin = using(tenant, await first.mint({ admin: true }), server);
    second.installation.tokens = first.installation.tokens;
  });
});
