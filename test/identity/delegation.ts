import { decodeJwt } from 'jose';
import { beforeAll, expect, test } from 'vitest';
import { DELEGABLE_SCOPES as scopes } from '../../src/protocol/identity.ts';
import { script } from '../support/scripted-model.ts';
import { bash, eventually, MODEL, type TestServer, type TestTenant } from '../support/server.ts';
import { TestSocket } from '../support/sockets.ts';
import { delegated, using } from '../support/tokens.ts';

const idsOf = ({ items }) => items.map(({ id }) => id);
const refused = (attempt: Promise<unknown>, type = 'forbidden') => expect(attempt).rejects.toMatchObject({ type });

/** What the walk over every route cannot see. */
export function delegationCases(server: TestServer) {
  let tenant: TestTenant;
  beforeAll(async () => {
    tenant = await server.tenant({ programs: ['gated'] });
    await tenant.call('putSecret', { params: { secret: 'TOKEN' }, body: { value: 'the-tenants-own' } });
  });
  const newUser = async (more = {}) => {
    const owner = crypto.randomUUID();
    return Object.assign(await delegated(tenant, { owner, scopes, ...more }), { owner });
  };

  test('is never wider or longer-lived than its parent, and makes no tokens or keys itself', async () => {
    const parent = using(
      tenant,
      await server.mint({ tenant: tenant.id, scopes: ['tokens:write', 'conversations:read'] }, 60_000),
    );
    const make = (body: object) => parent.call('createToken', { body: { owner: 'a', ...body } });
    const child = await make({ ttlMs: 86_400_000 });
    expect(child).toMatchObject({
      scopes: ['conversations:read'],
      expiresAt: (await parent.call('getOwnToken', {})).expiresAt,
    });
    // Version 0.1.0 takes any token with its own audience for a whole tenant's.
    expect(decodeJwt(child.token).aud).not.toBe(decodeJwt(parent.token).aud);
    await refused(make({ scopes: ['conversations:write'] }));
    for (const body of [
      { scopes: ['tokens:write'] },
      { scopes: [] },
      { owner: undefined },
      { conversation: 'c' },
      { tenant: 'default' },
    ])
      await refused(make(body), 'invalid_request');
    await refused(using(tenant, child.token).call('createToken', { body: { owner: 'a' } }));
  });

  test('by default approves nothing, and runs commands only in a workspace that it names', async () => {
    const { id: workspace } = await tenant.call('createWorkspace', { body: {} });
    const scopesFor = async (body: object) => (await tenant.call('createToken', { body })).scopes;
    expect(await scopesFor({ owner: 'a' })).toEqual(['conversations:read', 'conversations:write']);
    expect(await scopesFor({ workspace })).toEqual(['workspaces:read', 'workspaces:write']);
    // Such a token could reach nothing.
    await refused(scopesFor({ workspace, owner: 'a' }), 'workspace_not_found');
  });

  test('all that an owner creates is its own, whatever the body says', async () => {
    const user = await newUser();
    const { owner } = user;
    const chat = user.chat();
    await chat.run([bash('touch a')]);
    const params = { workspace: (await chat.info()).workspaceId! };
    const made = [
      await chat.info(),
      await user.call('forkConversation', { params: chat.params, body: { id: owner } }),
      await user.call('createWorkspace', { body: {} }),
      await user.call('forkWorkspace', { params, body: {} }),
      await user.call('createSnapshot', { params, body: {} }),
      await user.call('startRun', { params: { name: 'gated' }, body: { input: script([]) } }),
    ];
    expect(made.map((thing) => thing.owner)).toEqual(made.map(() => owner));
    await refused(user.chat().send([], { owner: 'other' }));
    await refused(user.call('createWorkspace', { body: { owner: 'other' } }));
    await refused((await delegated(tenant, { agent: 'coder' })).chat().send([], { owner }));
    // Labels decide who is billed.
    await refused(user.chat().send([], { labels: { plan: 'free' } }));
    expect(idsOf(await user.call('listConversations', { query: { owner: 'other' } }))).toEqual([]);
  });

  test("begins no reviewer, whose model and instructions would be the sender's choice", async () => {
    const initialData = { task: 'review', model: MODEL, provider: 'virtual', rules: '' };
    const sender = using(tenant, await server.mint({ tenant: tenant.id, scopes: ['conversations:write'] }));
    for (const holder of [await newUser(), sender])
      await expect(holder.chat('bulkhead.reviewer').send([], { initialData })).rejects.toThrow('reviews:write');
    await expect(sender.chat('bulkhead.reviewer').send([])).rejects.toMatchObject({ type: 'invalid_request' });
  });

  test('of two owners who race for one id, only one gets in', async () => {
    const users = [await newUser(), await newUser()];
    const id = crypto.randomUUID();
    const sent = await Promise.allSettled([...users, ...users].map((user) => user.chat('coder', id).send([])));
    const winner = (await tenant.chat('coder', id).info()).owner;
    expect(sent.map(({ status }) => status === 'fulfilled')).toEqual(
      [...users, ...users].map(({ owner }) => owner === winner),
    );
  });

  test("names none of the tenant's secrets, set or not, and copies no workspace that has them", async () => {
    const user = await newUser();
    const params = { workspace: (await user.call('createWorkspace', { body: { env: { PLAIN: 'fine' } } })).id };
    for (const secret of ['TOKEN', 'UNSET']) {
      const [env, git] = [{ A: { secret } }, { url: 'http://127.0.0.1:1/x.git', secret }];
      await refused(user.call('createWorkspace', { body: { env } }));
      await refused(user.call('createWorkspace', { body: { git } }));
      await refused(user.call('forkWorkspace', { params, body: { env } }));
      await refused(user.call('exec', { params, body: { command: 'true', env } }));
      await refused(user.call('startCommand', { params, body: { command: 'true', env } }));
      await refused(user.chat().send([], { sandbox: { git } }));
    }
    await refused(user.call('createWorkspace', { body: { provider: 'local' } }));

    const { id: workspace } = await tenant.call('createWorkspace', {
      body: { owner: user.owner, env: { A: { secret: 'TOKEN' } } },
    });
    await refused(user.call('forkWorkspace', { params: { workspace }, body: {} }));
    const chat = user.chat();
    await chat.run([], { sandbox: { workspace } });
    await refused(user.call('forkConversation', { params: chat.params, body: { id: 'copy' } }));
  });

  test("gets no copy of an agent's shared workspace by forking its conversation", async () => {
    const { id: workspace } = await tenant.call('createWorkspace', { body: {} });
    await tenant.agent('shared', { sandbox: { workspace } });
    const user = await newUser();
    const chat = user.chat('shared');
    await chat.run([bash('ls')]);
    await refused(user.call('getWorkspace', { params: { workspace } }), 'workspace_not_found');
    await refused(user.call('forkConversation', { params: chat.params, body: { id: 'copy' } }));
  });

  test("a conversation's token reaches the workspace that it created, and cannot leave or remake it", async () => {
    const [chat, beside] = [tenant.chat(), tenant.chat()];
    for (const each of [chat, beside]) await each.run([bash('touch a')]);
    const [own, foreign] = [(await chat.info()).workspaceId!, (await beside.info()).workspaceId!];
    const snapshots = await Promise.all(
      [own, foreign].map((workspace) => tenant.call('createSnapshot', { params: { workspace }, body: {} })),
    );
    const user = await delegated(tenant, { agent: 'coder', conversation: chat.params.id, scopes });
    expect(idsOf(await user.call('listWorkspaces', {}))).toEqual([own]);
    expect(idsOf(await user.call('listSnapshots', {}))).toEqual([snapshots[0]!.id]);
    await refused(user.call('getWorkspace', { params: { workspace: foreign } }), 'workspace_not_found');
    await refused(user.call('forkConversation', { params: chat.params, body: { id: 'copy' } }));
    await refused(user.call('deleteConversation', { params: chat.params }));
    await refused(user.call('forkWorkspace', { params: { workspace: own }, body: {} }));
    await refused(user.call('getUsage', {}));
  });

  test("an idempotency key finds nobody else's workspace or run", async () => {
    const body = { idempotencyKey: 'same' };
    const make = async (who: TestTenant) => [
      (await who.call('createWorkspace', { body })).id,
      (await who.call('startRun', { params: { name: 'gated' }, body: { ...body, input: script([]) } })).id,
    ];
    const user = await newUser();
    const made = [await make(tenant), await make(await newUser()), await make(user)];
    expect(new Set(made.flat()).size).toBe(6);
    expect(await make(user)).toEqual(made[2]);
  });

  test('usage is that of the owner alone', async () => {
    const [user, other] = [await newUser(), await newUser()];
    for (const each of [user, other]) await each.chat().run([{ text: 'Hello' }]);
    const { items } = await user.call('getUsage', { query: { by: ['owner'] } });
    expect(items.map(({ owner }) => owner)).toEqual([user.owner]);
    await refused(user.call('getUsage', { query: { owner: other.owner } }));
  });

  test("a socket that waits for a conversation sees nothing when somebody else begins it, and a ticket's frames keep to the token", async () => {
    const [user, other] = [await newUser(), await newUser()];
    await tenant.agent('careful', { approvals: { '*': 'ask' } });
    const chat = other.chat('careful');
    const { ticket } = await user.call('createConversationTicket', { params: chat.params, body: {} });
    const socket = await TestSocket.open(`${server.url}${chat.path}/socket?ticket=${ticket}`);
    await chat.send([bash('true')]);
    await eventually(async () => (await chat.info()).waiting).toBe(true);
    const [requestId] = idsOf(await other.call('listRequests', {}));

    const message = { kind: 'user', body: script([]) };
    expect(await socket.ask({ type: 'abort' })).toMatchObject({ body: { aborted: false } });
    expect(await socket.ask({ type: 'send', body: message })).toMatchObject({
      error: { type: 'agent_instance_exists' },
    });
    expect(await socket.ask({ type: 'send', body: { ...message, owner: other.owner } })).toMatchObject({
      error: { type: 'forbidden' },
    });
    expect(await socket.ask({ type: 'decision', requestId, body: { approved: true } })).toMatchObject({
      error: { type: 'request_not_found' },
    });
    expect(socket.chunks).toEqual([]);
    expect(await chat.info()).toMatchObject({ waiting: true, pendingSubmissions: 1 });
    socket.ws.close();
    await other.call('decideRequest', { params: { request: requestId }, body: { approved: false } });
  });
}
