import { expect, test } from 'vitest';
import { script } from '../support/scripted-model.ts';
import { bash, eventually } from '../support/server.ts';
import { accepted, hanging, refusedBy, times, type Cluster } from './support.ts';

export function runTests(cluster: Cluster) {
  test('a burst of runs never passes concurrentRuns, and all get their turn', async () => {
    const { at, used } = await cluster.tenant({ concurrentRuns: 2 });
    const command = cluster.headCount();
    const runs = await Promise.all(
      times(10, (n) =>
        at(n)
          .chat('host')
          .results([bash(command)]),
      ),
    );
    expect(Math.max(...runs.flat().map(Number))).toBeLessThanOrEqual(2);
    expect([await used('concurrentRuns'), await used('queuedSubmissions')]).toEqual([0, 0]);
  });

  test('queued runs start in order, and sooner than any poll would find them', async () => {
    const { at, used } = await cluster.tenant({ concurrentRuns: 1 });
    const blocker = at(0).chat();
    await blocker.send(hanging());
    const chats = times(8, (n) => at(n + 1).chat());
    const receipts = [];
    for (const chat of chats) receipts.push(await chat.send([]));
    expect([await used('concurrentRuns'), await used('queuedSubmissions')]).toEqual([1, 8]);
    await blocker.abort();

    const runs = await Promise.all(chats.map((chat, n) => chat.settled(receipts[n])));
    const ends = runs.map(({ chunks }) => Date.parse(chunks.at(-1).timestamp));
    expect(ends).toEqual(ends.toSorted((a, b) => a - b));
    // Each server polls once a second.
    const gaps = ends.slice(1).map((end, n) => end - ends[n]);
    expect(gaps.toSorted((a, b) => a - b)[3]).toBeLessThan(450);
  });

  test("one conversation's backlog does not keep the slot from another", async () => {
    const { at } = await cluster.tenant({ concurrentRuns: 1 });
    const [blocker, busy, other] = [at(0).chat(), at(0).chat(), at(1).chat()];
    await blocker.send(hanging());
    await busy.send([]);
    await busy.send(hanging());
    const receipt = await other.send([]);
    await blocker.abort();
    expect((await other.settled(receipt)).outcome).toBe('completed');
    await busy.abort();
  });

  test('a burst never passes queuedSubmissions, and a full tenant can abort and delete', async () => {
    const { at, used } = await cluster.tenant({ concurrentRuns: 2, queuedSubmissions: 5 });
    const send = async (n: number, chat = at(n).chat(), steps = hanging()) => ({
      chat,
      steps,
      receipt: await chat.send(steps, { idempotencyKey: 'k' }),
    });
    const sent = await accepted(
      'queuedSubmissions',
      times(30, (n) => send(n)),
    );
    expect(sent).toHaveLength(7);
    expect([await used('concurrentRuns'), await used('queuedSubmissions')]).toEqual([2, 5]);
    expect((await at(0).call('listConversations', {})).items).toHaveLength(7);
    expect((await send(0, sent[0].chat, sent[0].steps)).receipt).toMatchObject({ deduplicated: true });
    const refusal = await at(1).fetch('POST', '/v1/agents/coder/late', { kind: 'user', body: 'Hello' });
    expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([429, '1']);

    for (const { chat } of sent) await chat.tenant.call('deleteConversation', { params: chat.params });
    expect([await used('concurrentRuns'), await used('queuedSubmissions')]).toEqual([0, 0]);
  });

  test('with no slot at all, work can be aborted, and starts once the limit is lifted', async () => {
    const { at, set } = await cluster.tenant({ concurrentRuns: 0 });
    const [doomed, patient] = [at(0).chat(), at(1).chat()];
    await doomed.send([]);
    const receipts = [await doomed.send([]), await patient.send([])];
    await doomed.abort();
    expect((await doomed.settled(receipts[0])).outcome).toBe('aborted');
    expect(await patient.info()).toMatchObject({ pendingSubmissions: 1, messageCount: 1 });
    await set({ concurrentRuns: null });
    expect((await patient.settled(receipts[1])).outcome).toBe('completed');
  });

  test('a run that waits for an approval holds no slot', async () => {
    const { at } = await cluster.tenant({ concurrentRuns: 1 });
    await at(0).agent('careful', { approvals: { bash: 'ask' } });
    const [careful, blocker] = [at(0).chat('careful'), at(1).chat()];
    const receipt = await careful.send([bash('echo allowed')]);
    const { request } = await careful.until(receipt, ({ type }) => type === 'request-opened');
    await blocker.until(await blocker.send([bash('true'), ...hanging()]), ({ type }) => type === 'tool-output');
    await at(1).call('decideRequest', { params: { request: request.id }, body: { approved: true } });
    expect(await careful.info()).toMatchObject({ waiting: false, pendingSubmissions: 1 });
    await blocker.abort();
    expect((await careful.settled(receipt)).results).toEqual(['allowed\n']);
  });

  test('runs that begin to wait neither take the queue past its limit, nor keep out one that can start', async () => {
    const { at, used } = await cluster.tenant({ concurrentRuns: 2, queuedSubmissions: 1 });
    await at(0).agent('careful', { approvals: { bash: 'ask' } });
    const park = async (n: number) => {
      const chat = at(n).chat('careful');
      await chat.send([bash('true')]);
      await eventually(async () => (await chat.info()).waiting).toBe(true);
    };
    for (const n of [0, 1]) await park(n);
    expect([await used('concurrentRuns'), await used('queuedSubmissions')]).toEqual([0, 0]);
    expect(await accepted('queuedSubmissions', times(4, park))).toHaveLength(1);
    expect(await used('queuedSubmissions')).toBe(1);
  });

  test('workflows that wait on their agents share one slot with them, and pass their owner on', async () => {
    const { at } = await cluster.tenant({ concurrentRuns: 1, queuedSubmissions: 4 });
    const command = cluster.headCount();
    const input = { command, messages: times(2, () => script([bash(command), { echo: true }])) };
    const request = {
      params: { name: 'fan-out' },
      query: { wait: 'result' },
      body: { input, owner: 'ann', labels: { a: 'b' } },
    } as const;
    const runs = await Promise.all(times(3, (n) => at(n).call('startRun', request)));
    expect(runs.map(({ error, result }) => error ?? result)).toEqual(times(3, () => ['1\n', '1\n', '1\n']));
    expect((await at(0).call('listConversations', { query: { owner: 'ann' } })).items).toHaveLength(6);
    expect((await at(0).call('listRuns', { query: { owner: 'ann', label: ['a=b'] } })).items).toHaveLength(3);
  });

  test('a lowered limit holds on every server', async () => {
    const { at, set } = await cluster.tenant({});
    await at(1).chat().run([]);
    await set({ concurrentRuns: 0, queuedSubmissions: 0 });
    await eventually(() =>
      at(1)
        .chat()
        .send([])
        .catch((error) => error),
    ).toMatchObject(refusedBy('queuedSubmissions'));
  });
}
