import { expect, onTestFinished, test, vi } from 'vitest';
import { Client, type ConversationHandle, type ViewState } from '../../src/client/index.ts';
import { script } from '../support/scripted-model.ts';
import { bash, eventually, type TestServer } from '../support/server.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';

function watch(chat: ConversationHandle, options?: { limit: number }) {
  const view = chat.view(options);
  const states: ViewState[] = [];
  const copies: ViewState[] = [];
  const stop = view.subscribe((state) => (states.push(state), copies.push(structuredClone(state))));
  onTestFinished(stop);
  return { view, states, copies, stop, until: (state: object) => eventually(view.getSnapshot).toMatchObject(state) };
}

export function viewTests(server: TestServer) {
  test("ends as the server's history, whenever it joins and however its connection breaks", async () => {
    const tenant = await server.tenant();
    const proxy = await new TcpProxy(server.url).open();
    onTestFinished(() => proxy.close());
    const chat = tenant.conversation('coder');
    const far = new Client({ url: proxy.url, token: tenant.token }).conversation('coder', chat.id);
    const slowly = { text: 'word '.repeat(20), pieces: 10, gapMs: 10 };
    const watchers = [watch(chat)];
    await watchers[0].until({ status: 'absent' });
    await chat.send(script([{ ...slowly, reasoning: 'Hm', ...bash('echo a') }, bash('cat nothing'), slowly]));
    await chat.send(script([{ faults: [{ status: 400 }] }]));
    const last = await chat.send(script([{ ...slowly, faults: ['cut'] }]));
    let count = 0;
    for await (const _ of chat.follow(last)) {
      if (count++ % 4 !== 0) continue;
      proxy.drop();
      watchers.push(watch(far));
    }

    const { messages, settlements } = await chat.history();
    expect(settlements).toHaveLength(3);
    for (const { view, until, states, copies } of watchers) {
      await until({ status: 'live', busy: false });
      expect(view.getSnapshot().messages).toEqual(messages);
      expect(Object.values(view.getSnapshot().settlements)).toEqual(settlements);
      expect(states.map((state) => state.messages)).toEqual(copies.map((copy) => copy.messages));
    }
    expect(watchers.some(({ states }) => states.some(({ status }) => status === 'reconnecting'))).toBe(true);

    const things = watchers[0].states.map((state) => state.messages.flatMap((one) => [one, ...one.parts]));
    const renewed = things.slice(1).flatMap((now, at) => {
      const before = new Set(things[at].map((thing) => JSON.stringify(thing)));
      return now.filter((thing) => 'id' in thing && before.has(JSON.stringify(thing)) && !things[at].includes(thing));
    });
    expect(renewed.filter(({ role }) => role !== 'assistant')).toEqual([]);
    const finished = things.flat().filter((thing) => thing.type === 'reasoning' && thing.state === 'done');
    expect([finished.length > 2, new Set(finished).size]).toEqual([true, 1]);

    for (const { stop } of watchers) stop();
    await eventually(async () => (await tenant.call('getLimits')).openStreams.used).toBe(0);
  });

  test('does not look for a new conversation until its first message is admitted', async () => {
    const tenant = await server.tenant();
    const chat = tenant.conversation('coder');
    const history = vi.spyOn(chat, 'history');
    const call = tenant.call.bind(tenant);
    const onItsWay = Promise.withResolvers<void>();
    vi.spyOn(tenant, 'call').mockImplementationOnce((...args) => onItsWay.promise.then(() => call(...args)));
    const { until } = watch(chat);
    const sending = chat.send('Hello');
    await until({ status: 'absent' });
    expect(history).not.toHaveBeenCalled();
    onItsWay.resolve();
    await sending;
    await until({ status: 'live', busy: false, messages: [{ role: 'user' }, { role: 'assistant' }] });
  });

  test('loads older messages in front, once', async () => {
    const chat = (await server.tenant()).conversation('coder');
    for (const text of 'abc') await chat.ask(script([{ text }]));
    const { view, until } = watch(chat, { limit: 2 });
    await until({ hasOlder: true });
    await Promise.all([view.loadOlder(), view.loadOlder()]);
    expect(view.getSnapshot().messages).toHaveLength(4);
    await Promise.all([view.loadOlder(), chat.ask(script([{ text: 'd' }]))]);
    await until({ hasOlder: false, busy: false, messages: (await chat.history()).messages });
  });

  test('loads the settlements of older messages only when it gets to them', async () => {
    const chat = (await server.tenant()).conversation('coder');
    for (const text of 'abcde') await chat.ask(script([{ text }]));
    const { settlements } = await chat.history();
    const { view, until } = watch(chat, { limit: 2 });
    await until({ hasOlder: true, busy: false });
    await view.loadOlder();
    expect(Object.values(view.getSnapshot().settlements)).toEqual(settlements.slice(-2));
    await view.loadOlder();
    expect(Object.values(view.getSnapshot().settlements)).toEqual(settlements);
  });

  test('finds the newest messages settled at any limit, after a queue and an abort', async () => {
    const client = await server.tenant();
    await client.agent('careful', { approvals: { bash: 'ask' } });
    const chat = client.conversation('careful');
    await chat.ask(script([{ text: 'a' }]));
    for (const command of 'bcde') await chat.send(script([bash(command)]));
    await chat.abort();
    await chat.ask(script([{ text: 'f' }]));
    const all = await chat.history();
    expect(all.settlements).toHaveLength(6);
    for (let limit = 1; limit <= all.messages.length; limit++) {
      const { messages, settlements } = await chat.history({ limit });
      expect(settlements).toEqual(all.settlements.slice(-limit));
      const settled = settlements.map(({ submissionId }) => submissionId);
      expect(settled).toEqual(expect.arrayContaining(messages.map(({ submissionId }) => submissionId)));
    }
    expect((await chat.history({ limit: 1, allSettlements: true })).settlements).toEqual(all.settlements);
  });

  test('has the open requests, from before it began and after', async () => {
    const client = await server.tenant();
    await client.agent('careful', { approvals: { bash: 'ask' } });
    const chat = client.conversation('careful');
    await chat.send(script([bash('one'), bash('two'), bash('three')]));
    await eventually(() => chat.requests()).toHaveLength(1);
    const { view, until } = watch(chat);
    await until({ busy: true, requests: [{ input: { command: 'one' } }] });
    await chat.approve(view.getSnapshot().requests[0].id);
    await until({ requests: [{ input: { command: 'two' } }] });
    await chat.deny(view.getSnapshot().requests[0].id);
    await until({ requests: [{ input: { command: 'three' } }] });
    await chat.abort();
    await until({ busy: false, requests: [] });
  });

  test('starts afresh when its conversation is deleted, and fails when its token is revoked', async () => {
    const tenant = await server.tenant();
    let { token } = tenant;
    const chat = new Client({ url: server.url, token: () => token }).conversation('coder', 'again');
    await chat.ask('Before');
    const { view, until } = watch(chat);
    await until({ status: 'live' });
    await chat.delete();
    await until({ status: 'absent', messages: [] });
    await chat.ask('After');
    await until({ status: 'live', messages: [{ parts: [{ text: 'After' }] }, { role: 'assistant' }] });

    await tenant.call('revokeOwnToken');
    await until({ status: 'failed', error: { type: 'unauthorized' } });
    token = await server.mint({ tenant: tenant.id });
    view.retry();
    await until({ status: 'live', error: undefined });
  });
}
