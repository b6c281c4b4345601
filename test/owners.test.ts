import { expect, test } from 'vitest';
import { bash, describeDatabases, eventually, useServer } from './support/server.ts';

const ids = ({ items }) => items.map(({ id }) => id).sort();

describeDatabases('owners and labels', (database) => {
  const server = useServer({ database });

  test('pass from a conversation to its workspace, snapshots and forks, and filter each list', async () => {
    const tenant = await server.tenant();
    const [ann, bob] = [tenant.chat('coder', 'ann'), tenant.chat('coder', 'bob')];
    const labels = { team: 'a=b', tier: 'gold' };
    await ann.run([bash('touch a')], { owner: 'ann', labels });
    await bob.run([bash('touch b')], { labels: { team: 'other' } });
    await ann.run([], { labels: { late: 'ignored' } });
    expect(await ann.info()).toMatchObject({ owner: 'ann' });
    expect((await ann.info()).labels).toEqual(labels);
    expect(await bob.info()).toMatchObject({ owner: null });

    const fork = await tenant.call('forkConversation', { params: ann.params, body: { id: 'copy' } });
    expect(fork).toMatchObject({ owner: 'ann', labels });
    const listed = async (query) => ids(await tenant.call('listConversations', { query }));
    expect(await listed({ owner: 'ann' })).toEqual(['ann', 'copy']);
    expect(await listed({ label: ['team'] })).toEqual(['ann', 'bob', 'copy']);
    expect(await listed({ label: ['team=a=b', 'tier'] })).toEqual(['ann', 'copy']);
    expect(await listed({ owner: 'ann', label: ['team=other'] })).toEqual([]);

    const params = { workspace: (await ann.info()).workspaceId! };
    const copy = await tenant.call('forkWorkspace', { params, body: {} });
    await tenant.call('forkWorkspace', { params, body: { owner: 'cat' } });
    const workspaces = await tenant.call('listWorkspaces', { query: { owner: 'ann' } });
    expect(ids(workspaces)).toEqual(ids({ items: [{ id: params.workspace }, { id: fork.workspaceId }, copy] }));

    const snapshot = await tenant.call('createSnapshot', { params, body: {} });
    await tenant.call('createSnapshot', { params: { workspace: (await bob.info()).workspaceId! }, body: {} });
    expect((await tenant.call('listSnapshots', { query: { owner: 'ann' } })).items).toEqual([
      { ...snapshot, owner: 'ann' },
    ]);
  });

  test("keep one owner from another's conversation and idempotency keys", async () => {
    const tenant = await server.tenant();
    const chat = tenant.chat();
    const { uid } = await chat.send([], { owner: 'ann', idempotencyKey: 'k' });
    await expect(chat.send([], { owner: 'bob', idempotencyKey: 'k' })).rejects.toMatchObject({
      type: 'agent_instance_exists',
    });
    await expect(chat.send([], { owner: 'bob', uid })).rejects.toMatchObject({ type: 'agent_instance_not_found' });

    const create = async (owner) =>
      (await tenant.call('createWorkspace', { body: { provider: 'virtual', owner, idempotencyKey: 'k' } })).id;
    expect(new Set([await create('ann'), await create('bob'), await create(undefined), await create('ann')]).size).toBe(
      3,
    );
  });

  test('filter pending requests', async () => {
    const tenant = await server.tenant();
    await tenant.agent('careful', { approvals: { bash: 'ask' } });
    for (const owner of ['ann', 'bob'])
      await tenant.chat('careful', owner).send([bash('ls')], { owner, labels: { who: owner } });
    const owners = async (query) => (await tenant.call('listRequests', { query })).items.map(({ owner }) => owner);
    await eventually(() => owners({})).toHaveLength(2);
    expect(await owners({ owner: 'ann' })).toEqual(['ann']);
    expect(await owners({ label: ['who=bob'] })).toEqual(['bob']);
  });
});
