import { expect, test } from 'vitest';
import { bash, eventually } from '../support/server.ts';
import { TestSocket } from '../support/sockets.ts';
import { accepted, hanging, refusedBy, times, type Cluster } from './support.ts';

export const openStream = (client, params) =>
  client.open('readConversation', { params, query: { view: 'updates', offset: '-1', live: 'sse' } });

export function slotTests(cluster: Cluster) {
  test.each([3, 40])('a burst opens exactly the %i openStreams, and closing them frees them', async (openStreams) => {
    const { at, used } = await cluster.tenant({ openStreams });
    const chat = at(0).chat();
    await chat.send([]);
    const streams = await accepted(
      'openStreams',
      times(openStreams + 12, (n) => openStream(at(n), chat.params)),
    );
    expect(streams).toHaveLength(openStreams);
    await eventually(() => used('openStreams')).toBe(openStreams);
    expect((await chat.history()).messages).not.toEqual([]);
    await Promise.all(streams.map(({ body }) => body.cancel()));
    await eventually(() => used('openStreams')).toBe(0);

    // One server can have them all, whatever the other keeps spare.
    const again = await Promise.all(times(openStreams, () => openStream(at(1), chat.params)));
    await Promise.all(again.map(({ body }) => body.cancel()));
  });

  test('a WebSocket and a long poll are streams too', async () => {
    const { at, token, used } = await cluster.tenant({ openStreams: 1 });
    const chat = at(0).chat();
    await chat.send([]);
    const socket = await TestSocket.open(`${cluster.first.url}${chat.path}/socket`, token);
    const poll = () => at(1).fetch('GET', `${chat.path}?view=updates&offset=-1&live=long-poll`);
    const refusal = await poll();
    expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([429, '1']);
    socket.ws.close();
    await eventually(() => used('openStreams')).toBe(0);
    for (let n = 0; n < 3; n++) expect((await poll()).status).toBe(200);
  });

  test('a burst never passes concurrentExecs, and a full tenant can kill', async () => {
    const { at, used } = await cluster.tenant({ concurrentExecs: 3 });
    const params = { workspace: (await at(0).call('createWorkspace', { body: { provider: 'virtual' } })).id };
    const start = (n: number) => at(n).call('startCommand', { params, body: { command: 'sleep 600' } });
    const commands = await accepted('concurrentExecs', times(12, start));
    expect(commands).toHaveLength(3);
    const exec = () => at(1).call('exec', { params, body: { command: 'echo ran' } });
    await expect(exec()).rejects.toMatchObject(refusedBy('concurrentExecs'));
    for (const { id } of commands) await at(0).call('killCommand', { params: { ...params, command: id } });
    expect(await exec()).toMatchObject({ stdout: 'ran\n' });
    await eventually(() => used('concurrentExecs')).toBe(0);
  });

  test("agents' commands wait for a slot", async () => {
    const { at } = await cluster.tenant({ concurrentExecs: 2 });
    const command = cluster.headCount();
    const runs = await Promise.all(
      times(8, (n) =>
        at(n)
          .chat('host')
          .results([bash(command)]),
      ),
    );
    expect(Math.max(...runs.flat().map(Number))).toBeLessThanOrEqual(2);
  });

  test('a command that waits for a slot can be aborted, or go on once the limit is raised', async () => {
    const { at, set, used } = await cluster.tenant({ concurrentExecs: 1 });
    await at(0)
      .chat()
      .results([{ calls: [{ name: 'background', input: { action: 'start', command: 'sleep 600' } }] }]);
    const chats = [at(0).chat(), at(1).chat()];
    const receipts = await Promise.all(chats.map((chat) => chat.send([bash('echo ran')])));
    await Promise.all(chats.map((chat, n) => chat.until(receipts[n], ({ type }) => type === 'tool-input')));
    await chats[0].abort();
    expect(await chats[0].settled(receipts[0])).toMatchObject({
      outcome: 'aborted',
      results: [expect.not.stringContaining('ran\n')],
    });
    expect(await chats[1].info()).toMatchObject({ pendingSubmissions: 1 });
    await set({ concurrentExecs: 2 });
    expect((await chats[1].settled(receipts[1])).results).toEqual(['ran\n']);
    await eventually(() => used('concurrentExecs')).toBe(1);
  });

  test('a burst gets exactly requestsPerMinute, after which it can still abort and delete', async () => {
    const { at, set, used, token } = await cluster.tenant({ requestsPerMinute: null });
    const chat = at(0).chat();
    await chat.send(hanging());
    const socket = await TestSocket.open(`${cluster.first.url}${chat.path}/socket`, token);
    await set({ requestsPerMinute: 40 });
    await eventually(async () => (await at(1).call('getLimits', {})).requestsPerMinute.limit).toBe(40);
    expect(
      await accepted(
        'requestsPerMinute',
        times(100, (n) => at(n).call('listAgents', {})),
      ),
    ).toHaveLength(40);
    expect(await used('requestsPerMinute')).toBe(40);
    const refusal = await at(1).fetch('GET', '/v1/agents');
    expect(refusal.status).toBe(429);
    expect(Number(refusal.headers.get('retry-after'))).toSatisfy((seconds) => seconds > 1 && seconds <= 60);
    expect(await socket.ask({ type: 'send', body: { kind: 'user', body: 'Hello' } })).toMatchObject({
      error: refusedBy('requestsPerMinute'),
    });

    expect(await chat.abort()).toEqual({ aborted: true });
    await at(1).call('deleteConversation', { params: chat.params });
    await set({ requestsPerMinute: 41 });
    await at(0).call('listAgents', {});
  });
}
