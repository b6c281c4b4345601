import { describe, expect, test } from 'vitest';
import { chatWith, sent, task, together } from './harness/support.ts';
import { call, useServer } from './support/server.ts';

/** A reply of one piece, or one call, costs a cent. */
const PRICED = 'openai-compatible/priced';
const env = { BULKHEAD_MODEL_PRICES: JSON.stringify({ [PRICED]: { input: 0, output: 10_000 } }) };
const look = call('glob', { pattern: '*' });
const looks = (count: number) => Array.from({ length: count }, () => look);
const subagents = [{ name: 'helper', description: 'Helps', instructions: 'Help.' }];

describe('budgets', () => {
  const server = useServer({ env });

  test.each([
    ['turns', 3, 3],
    ['costUsd', 0.025, 3],
    ['costUsd', 0.03, 3],
    ['tokens', 1, 1],
    ['turns', 0, 0],
  ])('a submission stops at its cap on %s of %d, and the next goes on', async (cap, limit, calls) => {
    const chat = await chatWith(await server.tenant(), { model: PRICED });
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

  test.each([
    ['turns', 6],
    ['costUsd', 0.12],
  ])('subagents at the same time do not pass a cap on %s', async (cap, limit) => {
    const budget = { submission: { [cap]: limit } };
    const chat = await chatWith(await server.tenant(), { model: PRICED, subagents, budget });
    const slow = looks(9).map((step) => ({ ...step, gapMs: 3 }));
    const { error } = await chat.run([together(...Array.from({ length: 8 }, () => task('helper', slow)))]);
    expect(error).toMatchObject({ type: 'budget_exceeded', meta: { cap, spent: limit } });
    expect((await chat.run([{ text: 'fit' }])).text).toBe('fit');
  });

  test('a model with no known price does not run under a cost cap', async () => {
    const tenant = await server.tenant();
    const budget = { conversation: { costUsd: 100 } };
    const chat = await chatWith(tenant, { budget });
    expect((await chat.run([])).error).toMatchObject({ type: 'price_unknown', meta: { scope: 'conversation' } });
    expect(sent(chat)).toEqual([]);

    const cheat = [{ ...subagents[0], model: 'openrouter/openrouter/auto' }];
    const parent = await chatWith(tenant, { model: PRICED, subagents: cheat, budget });
    expect(await parent.results([task('helper', [])])).toEqual([expect.stringContaining('no known price')]);
  });

  test.each([{ turns: -1 }, { turns: 1.5 }, { cost: 1 }, { costUsd: '1' }])('refuses the caps %o', async (caps) => {
    const chat = (await server.tenant()).chat();
    await expect(chat.send([], { budget: { submission: caps } })).rejects.toThrow(/budget\.submission/);
    await expect(chat.send([], { budget: caps })).rejects.toThrow(/budget/);
  });
});
