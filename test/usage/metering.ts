import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { CACHED_TOKENS } from '../support/scripted-model.ts';
import { bash, eventually, type TestServer } from '../support/server.ts';
import { BY_REPLY, requestsOf, tenantWith, totalOf, usageOf, USUAL } from './support.ts';

const CLAUDE = 'anthropic/claude-sonnet-5-6';
const long = { text: 'x'.repeat(40), pieces: 40 };

export function meteringTests(server: TestServer) {
  test.each([USUAL, CLAUDE, 'openai/gpt-6.2-sol', 'google/gemini-pro-latest'])(
    '%s is metered as it reports',
    async (model) => {
      const tenant = await tenantWith(server, { model });
      await tenant.chat().run([long]);
      const { items } = await usageOf(tenant, { by: ['model', 'payer', 'basis'], model });
      const inputTokens = requestsOf(tenant)[0]!.served!.input;
      const tokens = { inputTokens, outputTokens: 40, cacheReadTokens: CACHED_TOKENS };
      expect(items).toMatchObject([{ model, payer: 'operator', basis: 'reported', turns: 1, ...tokens }]);
      expect(items[0]!.costUsd).toBeGreaterThan(0);
    },
  );

  test("a tenant's own key is told from the operator's", async () => {
    const tenant = await tenantWith(server, { model: CLAUDE });
    await tenant.chat().run([]);
    await tenant.call('putSecret', { params: { secret: 'ANTHROPIC_API_KEY' }, body: { value: 'sk-own' } });
    await tenant.chat().run([{ text: 'a', calls: [{ name: 'none' }] }]);
    const { items } = await usageOf(tenant, { by: ['payer'], model: CLAUDE });
    expect(items).toMatchObject([
      { payer: 'operator', turns: 1 },
      { payer: 'tenant', turns: 2 },
    ]);
  });

  test.each([USUAL, CLAUDE])('an abort of %s pays for the prompt and for all that was shown', async (model) => {
    const tenant = await tenantWith(server, { model });
    const chat = tenant.chat();
    const receipt = await chat.send([{ ...long, faults: ['stall'] }]);
    await chat.until(receipt, ({ type }) => type === 'message-delta');
    await chat.abort();
    const { text } = await chat.settled(receipt);
    const total = await totalOf(tenant, { basis: 'estimated' });
    expect(total).toMatchObject({ ...(await chat.info()).usage, turns: 1, outputTokens: text.length });
    expect(total.costUsd).toBeGreaterThan(0);
    // Anthropic counts the prompt before it answers.
    const { input } = requestsOf(tenant)[0]!.served!;
    if (model === CLAUDE) expect(total).toMatchObject({ inputTokens: input, cacheReadTokens: CACHED_TOKENS });
    else expect(Math.abs(total.inputTokens / input - 1)).toBeLessThan(0.25);
  });

  test('an abort before the first token pays for the prompt', async () => {
    const tenant = await tenantWith(server, { model: USUAL });
    const chat = tenant.chat();
    const receipt = await chat.send([{ faults: ['hang'] }]);
    await eventually(() => requestsOf(tenant).length).toBe(1);
    await chat.abort();
    await chat.settled(receipt);
    expect(await totalOf(tenant)).toMatchObject({
      turns: 1,
      outputTokens: 0,
      inputTokens: expect.toSatisfy((n) => n > 100),
    });
  });

  test('a try that breaks off is counted, and one that is refused is not, even if its retry is aborted', async () => {
    const tenant = await tenantWith(server, { model: USUAL });
    await tenant.chat().run([{ ...long, faults: [{ status: 500, retryAfter: '0' }, 'end'] }]);
    await tenant.chat().run([{ faults: [{ status: 400 }], text: tenant.id }]);
    const chat = tenant.chat();
    const seen = requestsOf(tenant).length;
    const receipt = await chat.send([{ faults: [{ status: 429, retryAfter: '100' }], text: tenant.id }]);
    await eventually(async () => {
      const updates = await tenant.fetch('GET', `${chat.path}?view=updates&offset=-1&extras=1`);
      return updates.text();
    }).toContain('model-retry');
    await chat.abort();
    await chat.settled(receipt);
    expect(requestsOf(tenant)).toHaveLength(seen + 1);
    expect((await usageOf(tenant, { by: ['basis'], model: USUAL })).items).toMatchObject([
      { basis: 'estimated', turns: 1, outputTokens: 21 },
      { basis: 'reported', turns: 1, outputTokens: 40 },
    ]);
  });

  test('a fork counts only what it adds, and deleting takes nothing away', async () => {
    const tenant = await tenantWith(server, { model: BY_REPLY });
    const [chat, fork] = [tenant.chat(), tenant.chat()];
    await chat.run([{ text: 'one' }], { owner: 'ada', labels: { team: 'a' } });
    await tenant.call('forkConversation', { params: chat.params, body: { id: fork.params.id } });
    await fork.run([{ text: 'two' }]);
    for (const { params } of [chat, fork]) await tenant.call('deleteConversation', { params });
    expect(await totalOf(tenant, { owner: 'ada', label: ['team=a'] })).toMatchObject({ turns: 2, costUsd: 0.02 });
  });

  test('a real sandbox is metered while it is awake, through a crash, and no longer', async () => {
    const tenant = await server.tenant();
    const seconds = async () => (await totalOf(tenant, { provider: 'local', owner: 'ada' })).sandboxSeconds;
    const began = Date.now();
    const body = { provider: 'local', owner: 'ada' };
    const params = { workspace: (await tenant.call('createWorkspace', { body })).id };
    await tenant.call('exec', { params, body: { command: 'true' } });
    const awake = Date.now();
    await eventually(seconds).toBeGreaterThan(0);
    await server.crashAndRestart();
    const stillAwake = Date.now();
    await tenant.call('sleepWorkspace', { params });
    const [asleep, counted] = [Date.now(), await seconds()];
    expect(counted * 1000).toBeGreaterThanOrEqual(stillAwake - awake);
    expect(counted * 1000).toBeLessThanOrEqual(asleep - began);
    await sleep(500);
    expect(await seconds()).toBe(counted);

    await tenant.call('exec', { params, body: { command: 'sleep 0.1' } });
    await tenant.call('deleteWorkspace', { params });
    expect(await seconds()).toBeGreaterThan(counted + 0.1);
    expect((await server.installation.store.runningClocks()).filter((clock) => clock.tenant === tenant.id)).toEqual([]);
  });

  test('storage is sampled once in an hour, however often a server starts', async () => {
    // In the order in which they are sampled.
    const [first, second] = [await server.tenant(), await server.tenant()].sort((a, b) => (a.id < b.id ? -1 : 1));
    const samplesOf = async (tenant) =>
      (await usageOf(tenant, { from: 0, bucket: 'hour' })).items.map(({ storageByteHours }) => storageByteHours);
    for (const tenant of [first, second]) {
      const workspace = (await tenant.call('createWorkspace', { body: {} })).id;
      await tenant.call('writeFile', { params: { workspace, path: 'a' }, body: 'x'.repeat(100_000) });
      await server.crashAndRestart();
      await eventually(() => samplesOf(tenant)).not.toEqual([]);
    }
    const { bytes } = await server.installation.store.forTenant(first.id).totals.read();
    expect(bytes).toBeGreaterThan(100_000);
    expect(new Set(await samplesOf(first))).toEqual(new Set([bytes]));
  });

  test('a virtual sandbox is metered while it runs a command', async () => {
    const tenant = await server.tenant();
    const began = Date.now();
    await tenant.chat().run([bash('sleep 0.3')], { labels: { team: 'a' } });
    const took = (Date.now() - began) / 1000;
    const seconds = async () =>
      (await totalOf(tenant, { provider: 'virtual', agent: 'coder', label: ['team=a'] })).sandboxSeconds;
    await eventually(seconds).toBeGreaterThanOrEqual(0.3);
    expect(await seconds()).toBeLessThanOrEqual(took);
    expect((await tenant.call('listWorkspaces', { query: { label: ['team=a'] } })).items).toHaveLength(1);
  });
}
