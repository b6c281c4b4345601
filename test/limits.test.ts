import { describe, expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../src/protocol/limits.ts';
import { runTests } from './limits/runs.ts';
import { openStream, slotTests } from './limits/slots.ts';
import { drift, storageTests } from './limits/storage.ts';
import { accepted, times, useCluster } from './limits/support.ts';
import { bash, describeDatabases, eventually, TestTenant } from './support/server.ts';

describeDatabases('limits', (database) => {
  const cluster = useCluster(database);

  test('a new tenant has finite ones, which null lifts, and the first tenant has none', async () => {
    const limitsOf = async (client) =>
      Object.fromEntries(Object.entries(await client.call('getLimits', {})).map(([name, { limit }]) => [name, limit]));
    const { at } = await cluster.tenant({ workspaces: null, openStreams: 5 });
    expect(await limitsOf(at(1))).toEqual({
      ...DEFAULT_LIMITS,
      workspaces: null,
      openStreams: 5,
      monthlyCostUsd: null,
    });
    const own = new TestTenant(cluster.first, 'default', await cluster.first.mint({ tenant: 'default' }));
    expect(new Set(Object.values(await limitsOf(own)))).toEqual(new Set([null]));
  });

  describe('on runs', () => runTests(cluster));
  describe('on streams, commands and requests', () => slotTests(cluster));
  describe('on storage', () => storageTests(cluster));

  test('nothing leaks or drifts through a SIGKILL', async () => {
    const [limits, rated] = [
      { concurrentRuns: 2, concurrentExecs: 3, openStreams: 2 },
      await cluster.tenant({ requestsPerMinute: 5 }),
    ];
    const { at, used, id } = await cluster.tenant(limits);
    const listAgents = () =>
      accepted(
        'requestsPerMinute',
        times(5, () => rated.at(0).call('listAgents', {})),
      );
    // Two went into making its agents.
    expect(await listAgents()).toHaveLength(3);
    const params = { workspace: (await at(0).call('createWorkspace', { body: { provider: 'virtual' } })).id };
    const start = (n: number) => at(n).call('startCommand', { params, body: { command: 'seq 100; sleep 600' } });
    await start(0);
    const chats = times(6, () => at(0).chat());
    const steps = [bash('seq 1000 > a'), { text: 'a long answer', pieces: 10, gapMs: 40 }];
    for (const chat of chats) await chat.send(steps);
    const streams = await Promise.all(times(2, () => openStream(at(0), chats[0].params)));
    await eventually(() => used('workspaces')).toBeGreaterThanOrEqual(3);

    await cluster.first.crashAndRestart();
    await Promise.allSettled(streams.map(({ body }) => body.cancel()));
    await eventually(async () =>
      (await at(1).call('listConversations', {})).items.filter((chat) => chat.pendingSubmissions),
    ).toEqual([]);
    for (const name of [...Object.keys(limits), 'queuedSubmissions']) await eventually(() => used(name)).toBe(0);
    expect(await accepted('concurrentExecs', times(5, start))).toHaveLength(3);
    const again = await accepted(
      'openStreams',
      times(4, (n) => openStream(at(n), chats[0].params)),
    );
    expect(again).toHaveLength(2);
    await Promise.all(again.map(({ body }) => body.cancel()));
    expect(await listAgents()).toEqual([]);
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);
    await rated.set({ requestsPerMinute: null });
  });
});
