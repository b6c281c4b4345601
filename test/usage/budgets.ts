import { join } from 'node:path';
import { expect, test } from 'vitest';
import { totalTokens } from '../../src/protocol/usage.ts';
import { chatWith, decide, sent, task, together, waitingFor } from '../harness/support.ts';
import { cli } from '../support/cli.ts';
import { script } from '../support/scripted-model.ts';
import { bash, MODEL, type TestServer } from '../support/server.ts';
import { BY_REPLY, look, looks, requestsOf, tenantWith, totalOf, USUAL } from './support.ts';

const subagents = [{ name: 'helper', description: 'Helps', instructions: 'Help.' }];

export function budgetTests(server: TestServer) {
  test.each([
    ['turns', 3, 3],
    ['costUsd', 0.025, 3],
    ['costUsd', 0.03, 3],
    ['tokens', 1, 1],
    ['turns', 0, 0],
  ])('a submission stops at its cap on %s of %d, and the next goes on', async (cap, limit, calls) => {
    const chat = await chatWith(await server.tenant(), { model: BY_REPLY });
    const { outcome, error, results } = await chat.run(looks(9), { budget: { submission: { [cap]: limit } } });
    expect(outcome).toBe('failed');
    expect(error).toMatchObject({ type: 'budget_exceeded', meta: { scope: 'submission', cap, limit } });
    expect([sent(chat).length, results.length]).toEqual([calls, calls]);
    expect(await chat.run([{ text: 'on we go' }])).toMatchObject({ outcome: 'completed', text: 'on we go' });
  });

  test("a message can lower the agent's cap, and cannot raise it", async () => {
    const chat = await chatWith(await server.tenant(), { budget: { submission: { turns: 3 } } });
    const limitWith = async (turns) => (await chat.run(looks(9), { budget: { submission: { turns } } })).error?.meta;
    expect(await limitWith(2)).toMatchObject({ limit: 2, spent: 2 });
    expect(await limitWith(7)).toMatchObject({ limit: 3, spent: 3 });
  });

  test("a conversation goes on once its cap is raised, up to the agent's, and a fork keeps the cap", async () => {
    const tenant = await server.tenant();
    const chat = await chatWith(tenant, { budget: { conversation: { turns: 5 } } });
    const allow = (turns) =>
      tenant.call('putConversationBudget', { params: chat.params, body: { conversation: { turns } } });
    await expect(allow(2)).rejects.toMatchObject({ type: 'stream_not_found' });
    await chat.run([]);
    await allow(2);
    expect((await chat.run(looks(9))).error?.meta).toEqual({ scope: 'conversation', cap: 'turns', limit: 2, spent: 2 });
    expect((await chat.run([], { budget: { conversation: { turns: 9 } } })).error?.meta).toMatchObject({ limit: 2 });
    await allow(100);
    expect((await chat.run([])).outcome).toBe('completed');
    expect((await chat.run(looks(9))).error?.meta).toMatchObject({ limit: 5, spent: 5 });
    const fork = await tenant.call('forkConversation', { params: chat.params, body: { id: 'fork' } });
    expect(fork).toMatchObject({ turns: 0, budget: { conversation: { turns: 100 } } });
  });

  test.each(['turns', 'costUsd', 'tokens'])(
    "a burst of messages does not pass a conversation's cap on %s",
    async (cap) => {
      const limit = { turns: 7, costUsd: 0.07, tokens: 9000 }[cap]!;
      const tenant = await tenantWith(server, { model: BY_REPLY, budget: { conversation: { [cap]: limit } } });
      const chat = tenant.chat();
      const runs = await Promise.all(Array.from({ length: 12 }, () => chat.run([look])));
      expect(runs.filter(({ error }) => error?.type === 'budget_exceeded').length).toBeGreaterThan(6);
      const total = await totalOf(tenant);
      if (cap !== 'tokens') return expect(total[cap]).toBe(limit);
      const { input, cached, output } = requestsOf(tenant).at(-1)!.served!;
      expect(totalTokens(total)).toBeGreaterThanOrEqual(limit);
      expect(totalTokens(total) - input - cached - output).toBeLessThan(limit);
    },
  );

  test.each([
    ['turns', 6],
    ['costUsd', 0.12],
  ])('subagents at the same time do not pass a cap on %s', async (cap, limit) => {
    const budget = { submission: { [cap]: limit } };
    const chat = await chatWith(await server.tenant(), { model: BY_REPLY, subagents, budget });
    const tasks = Array.from({ length: 8 }, () => task('helper', looks(9, { gapMs: 3 })));
    const { error } = await chat.run([together(...tasks)]);
    expect(error).toMatchObject({ type: 'budget_exceeded', meta: { cap, spent: limit } });
    expect((await chat.run([{ text: 'fit' }])).text).toBe('fit');
  });

  test('a wait for an approval does not start the count again', async () => {
    const tenant = await server.tenant();
    const chat = await chatWith(tenant, { approvals: { bash: 'ask' } });
    const receipt = await chat.send([look, bash('true'), ...looks(5)], { budget: { submission: { turns: 3 } } });
    await decide(tenant, (await waitingFor(chat))[0]!, true);
    expect((await chat.settled(receipt)).error?.type).toBe('budget_exceeded');
    expect(sent(chat)).toHaveLength(3);
  });

  test('a retry is not made once the try before it has used up the budget', async () => {
    const chat = await chatWith(await server.tenant(), {});
    const step = { text: 'a long answer', pieces: 13, faults: ['cut' as const] };
    expect((await chat.run([step], { budget: { submission: { tokens: 5 } } })).error?.type).toBe('budget_exceeded');
    expect(sent(chat)).toHaveLength(1);
  });

  test('a summary is a turn, and its model needs a price under a cost cap', async () => {
    const tenant = await server.tenant();
    const chat = tenant.chat();
    const summarizedBy = (model: string) =>
      tenant.agent('coder', { model: USUAL, compaction: { model, reserveTokens: 20_000, keepRecentTokens: 100 } });
    await summarizedBy(MODEL);
    await chat.run([], { body: 'word '.repeat(25_000) });
    const tooLong = { body: 'word '.repeat(12_000), budget: { submission: { costUsd: 1 } } };
    expect((await chat.run([], tooLong)).error).toMatchObject({ type: 'price_unknown', meta: { model: MODEL } });

    // This summary takes two calls.
    await summarizedBy(BY_REPLY);
    const { error } = await chat.run([], { budget: { submission: { turns: 1 } } });
    expect(error).toMatchObject({ type: 'budget_exceeded', meta: { cap: 'turns', spent: 1 } });
    expect((await chat.run([{ text: 'whole' }])).text).toBe('whole');
    expect(await totalOf(tenant, { model: BY_REPLY })).toMatchObject({ turns: 3, costUsd: 0.03 });
    expect(await totalOf(tenant)).toMatchObject({ ...(await chat.info()).usage, turns: 5 });
  });

  test("a workflow is held to its hook's cap or a lower one of the run's, and can end with what it has", async () => {
    const tenant = await server.tenant({ programs: ['*'] });
    for (const [turns, answers] of [
      [2, 2],
      [9, 3],
    ]) {
      const body = { budget: { submission: { turns } } };
      const run = await tenant.call('startRun', { params: { name: 'thrifty' }, query: { wait: 'result' }, body });
      expect(run.result).toEqual({ answers, stoppedBy: 'budget_exceeded' });
    }
    expect((await totalOf(tenant, { agent: 'workflow:thrifty' })).turns).toBe(5);
  });

  test('a model with no known price does not run under a cost cap', async () => {
    const tenant = await server.tenant();
    const budget = { conversation: { costUsd: 100 } };
    const chat = await chatWith(tenant, { budget });
    expect((await chat.run([])).error).toMatchObject({ type: 'price_unknown', meta: { scope: 'conversation' } });
    expect(sent(chat)).toEqual([]);

    const routed = [{ ...subagents[0], model: 'openrouter/openrouter/auto' }];
    const parent = await chatWith(tenant, { model: BY_REPLY, subagents: routed, budget });
    expect(await parent.results([task('helper', [])])).toEqual([expect.stringContaining('no known price')]);

    const capped = await server.tenant({ limits: { monthlyCostUsd: 100 } });
    expect((await capped.chat().run([])).error).toMatchObject({ type: 'price_unknown', meta: { scope: 'month' } });
  });

  test.each([{ turns: -1 }, { turns: 1.5 }, { cost: 1 }, { costUsd: '1' }])('refuses the caps %o', async (caps) => {
    const chat = (await server.tenant()).chat();
    await expect(chat.send([], { budget: { submission: caps } })).rejects.toThrow(/budget\.submission/);
    await expect(chat.send([], { budget: caps })).rejects.toThrow(/budget/);
  });

  test('bulkhead run and bulkhead send take caps', async () => {
    const { token } = await server.tenant();
    const env = { ...server.env, XDG_STATE_HOME: join(server.folder, 'state') };
    const given = (...args: string[]) =>
      cli([...args, '-m', script(looks(9)), '--json'], { env, cwd: server.localRoot });
    const [run, send, refused] = await Promise.all([
      given('run', '--model', BY_REPLY, '--max-cost', '.02'),
      given('send', '--url', server.url, '--token', token, '--max-turns', '2'),
      given('run', '--max-cost', '1,5'),
    ]);
    expect([run.code, send.code, refused.code]).toEqual([1, 1, 1]);
    expect(JSON.parse(run.stdout)).toMatchObject({ error: { type: 'budget_exceeded' }, usage: { costUsd: 0.02 } });
    expect(JSON.parse(send.stdout).error.meta).toMatchObject({ cap: 'turns', spent: 2 });
    expect(refused.stderr).toContain('It must be a number of US dollars');
  });
}
