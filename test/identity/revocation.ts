import { request } from 'node:http';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { ofToken } from '../../src/auth/revocations.ts';
import { Client } from '../../src/client/index.ts';
import { script } from '../support/scripted-model.ts';
import { eventually, type TestServer, type TestTenant } from '../support/server.ts';
import { TestSocket } from '../support/sockets.ts';
import { delegated, olderToken, throughKey, using, verdictOn } from '../support/tokens.ts';

const REVOKED = 'The token has been revoked.';

export function revocationCases(server: TestServer, other: TestServer) {
  const idOf = async (holder: Client) => (await holder.call('getOwnToken', {})).tokenId;

  /** A tenant with tokens of each descent, which the other server has all seen. */
  async function family() {
    const tenant = await server.tenant();
    const parent = using(tenant, await server.mint({ tenant: tenant.id }));
    const key = await throughKey(tenant);
    const tokens = {
      parent: parent.token,
      alice: (await delegated(parent, { owner: 'alice' })).token,
      bob: (await delegated(parent, { owner: 'bob' })).token,
      exchanged: key.token,
      aliceByKey: (await delegated(using(tenant, key.token), { owner: 'alice' })).token,
      older: await olderToken(server, { tenant: tenant.id }),
      stranger: (await delegated(await server.tenant(), { owner: 'alice' })).token,
    };
    const ended = async () => {
      const verdicts = await Promise.all(Object.values(tokens).map((token) => verdictOn(other, token)));
      return Object.keys(tokens).filter((_, at) => verdicts[at] !== 'works');
    };
    expect(await ended()).toEqual([]);
    return { tenant, parent, key, tokens, ended };
  }

  test('of a token ends its children, at once on the server that was asked', async () => {
    const { tenant, parent, tokens, ended } = await family();
    await tenant.call('revokeTokens', { body: { tokenId: await idOf(parent) } });
    expect(await verdictOn(server, tokens.parent)).toBe(REVOKED);
    await eventually(ended).toEqual(['parent', 'alice', 'bob']);
  });

  test('of a key ends its tokens and their children', async () => {
    const { tenant, key, ended } = await family();
    await tenant.call('deleteKey', { params: { key: key.id } });
    await eventually(ended).toEqual(['exchanged', 'aliceByKey']);
    expect((await tenant.call('listKeys', {})).items).toEqual([]);
  });

  test('of an owner ends the tokens so far, and lets the owner log in again', async () => {
    const { tenant, parent, ended } = await family();
    await tenant.call('revokeTokens', { body: { owner: 'alice' } });
    expect(await verdictOn(other, (await delegated(parent, { owner: 'alice' })).token)).toBe('works');
    await eventually(ended).toEqual(['alice', 'aliceByKey']);
  });

  test('of all up to a time ends later children of earlier parents, never shrinks, and can spare keys', async () => {
    const { tenant, parent, key, tokens, ended } = await family();
    const revoke = (before?: number) =>
      server.admin.call('revokeTenantTokens', {
        params: { tenant: tenant.id },
        body: { all: true, keepKeys: true, before },
      });
    await revoke((await parent.call('getOwnToken', {})).issuedAt);
    await revoke(0);
    await eventually(async () => (await ended()).filter((name) => name !== 'older')).toEqual([
      'parent',
      'alice',
      'bob',
    ]);
    await expect(revoke(Date.now() + 60_000)).rejects.toThrow('in the future');
    await revoke();
    await eventually(ended).toEqual(Object.keys(tokens).filter((name) => name !== 'stranger'));
    expect(await verdictOn(other, await new Client({ url: other.url, token: key.key }).getToken())).toBe('works');
  });

  test('of all ends the API keys too, for which it needs their scope', async () => {
    const { tenant, key } = await family();
    const exchange = (token: string) => using(tenant, token, other).call('exchangeKey', { body: {} });
    await expect(using(tenant, key.token).call('revokeTokens', { body: { all: true } })).rejects.toThrow('keys:write');
    await eventually(Date.now).toBeGreaterThan(key.createdAt);
    const later = await throughKey(tenant, { scopes: ['keys:write', 'tokens:write'] });
    await tenant.call('revokeTokens', { body: { all: true, before: key.createdAt } });
    await expect(exchange(key.key)).rejects.toThrow('has been revoked');
    await using(tenant, (await exchange(later.key)).token).call('revokeTokens', { body: { all: true } });
    await expect(exchange(later.key)).rejects.toThrow('has been revoked');
  });

  test('leaves no key that a server made before it heard of it', async () => {
    const { tenant, parent } = await family();
    const { store } = server.installation;
    // The server is not told of this one. If it looks by itself, it refuses sooner.
    await store.revocations.add(tenant.id, ofToken(await idOf(parent)));
    await expect(parent.call('createKey', { body: { name: 'late' } })).rejects.toThrow(REVOKED);
    expect((await tenant.call('listKeys', {})).items).toMatchObject([{ name: 'test' }]);
  });

  test("a tenant revokes neither another's token nor an admin's, and is told of a token given for its id", async () => {
    const [tenant, victim] = [await server.tenant(), await server.tenant()];
    const admin = await server.mint({ admin: true });
    const adminId = await idOf(new Client({ url: other.url, token: admin }));
    for (const tokenId of [await idOf(victim), adminId]) await tenant.call('revokeTokens', { body: { tokenId } });
    expect([await verdictOn(server, victim.token), await verdictOn(server, admin)]).toEqual(['works', 'works']);
    const slips = ['eyJhbGci.eyJ0.x', 'bhk_x', 'Bearer bhk_x', (await throughKey(tenant)).id, `"${adminId}"`, 'id '];
    const muddled = [{}, { owner: 'a', all: true }, { owner: 'a', keepKeys: true }] as const;
    for (const body of [...slips.map((tokenId) => ({ tokenId })), ...muddled])
      await expect(tenant.call('revokeTokens', { body })).rejects.toMatchObject({ type: 'invalid_request' });
    await server.admin.call('revokeAdminTokens', { body: { tokenId: adminId } });
    await eventually(() => verdictOn(other, admin)).toBe(REVOKED);
  });

  test('ends open streams, sockets, waits and tickets, and leaves those of others open', async () => {
    const tenant = await server.tenant();
    const { params, path } = tenant.chat();
    await tenant.chat(params.name, params.id).run([], { owner: 'alice' });
    const { offset } = await tenant.chat(params.name, params.id).history();
    const user = using(tenant, (await delegated(tenant, { owner: 'alice' })).token, other);
    const ticket = async () => (await user.call('createConversationTicket', { params, body: {} })).ticket;
    const url = `${other.url}${path}/socket`;
    const poll = user.fetch('GET', `${path}?view=updates&live=long-poll&offset=${offset}`);
    const stream = await user.fetch('GET', `${path}?view=updates&live=sse&offset=${offset}`);
    const sockets = [await TestSocket.open(url, user.token), await TestSocket.open(`${url}?ticket=${await ticket()}`)];
    const [unused, spared] = [await ticket(), await TestSocket.open(url, tenant.token)];

    await tenant.call('revokeTokens', { body: { owner: 'alice' } });
    for (const socket of sockets) expect(await socket.closed).toEqual({ code: 4401, reason: 'unauthorized' });
    await tenant.chat(params.name, params.id).run([{ text: 'Afterwards' }]);
    expect(await stream.text()).not.toContain('Afterwards');
    expect((await poll).status).toBe(401);
    expect((await TestSocket.open(`${url}?ticket=${unused}`)).frames).toEqual([]);
    await spared.frame((frame) => JSON.stringify(frame).includes('Afterwards'));
    spared.ws.close();
  });

  test('refuses a request whose body was still on its way', async () => {
    const tenant = await server.tenant();
    const params = { workspace: (await tenant.call('createWorkspace', { body: {} })).id };
    const chat = tenant.chat();
    const token = await server.mint({ tenant: tenant.id });
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const body = JSON.stringify({ kind: 'user', body: script([]) });
    const uploads = [
      request(server.url + chat.path, { method: 'POST', headers }),
      request(`${server.url}/v1/workspaces/${params.workspace}/files/late`, { method: 'PUT', headers }),
    ];
    const answers = uploads.map((upload) => once(upload, 'response'));
    for (const upload of uploads) await new Promise((resolve) => upload.write(body.slice(0, 1), resolve));
    await using(tenant, token).call('revokeOwnToken', {});
    for (const upload of uploads) upload.end(body.slice(1));
    for (const [answer] of await Promise.all(answers)) expect(answer.resume().statusCode).toBe(401);
    await expect(chat.info()).rejects.toMatchObject({ type: 'stream_not_found' });
    expect((await tenant.call('listFolder', { params })).items).toEqual([]);
  });

  test('a token is not for a later tenant with the same id', async () => {
    const tenant: TestTenant = await server.tenant();
    const { createdAt } = await server.admin.call('getTenant', { params: { tenant: tenant.id } });
    const earlier = [
      await server.mint({ tenant: tenant.id, tenantCreatedAt: createdAt - 1 }),
      await olderToken(server, { tenant: tenant.id }, new Date(createdAt - 1000)),
      await olderToken(server, { tenant: 'nobody' }),
    ];
    for (const token of earlier) expect(await verdictOn(other, token)).toContain('no longer exists');
    expect(await verdictOn(other, await olderToken(server, { tenant: tenant.id }, new Date(createdAt)))).toBe('works');
  });
}
