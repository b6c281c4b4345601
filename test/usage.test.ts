import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { reachable } from '../src/control-plane/in-process.ts';
import { init, start, useModel, useTool } from '../src/index.ts';
import { NO_USAGE } from '../src/protocol/usage.ts';
import { describeDatabases, useServer } from './support/server.ts';
import { budgetTests } from './usage/budgets.ts';
import { crashTests } from './usage/crashes.ts';
import { meteringTests } from './usage/metering.ts';
import { monthTests } from './usage/months.ts';
import { reportTests } from './usage/reports.ts';
import { PRICES } from './usage/support.ts';

const env = {
  ...PRICES,
  BULKHEAD_AGENTS: join(import.meta.dirname, 'fixtures/budgets'),
  BULKHEAD_METER_EVERY_MS: '200',
  OPENAI_COMPATIBLE_CONTEXT_WINDOW: '64000',
};

describeDatabases('usage', (database) => {
  const server = useServer({ database, env });
  // These have no SQL of their own.
  if (database === 'sqlite') describe('budgets', () => budgetTests(server));
  describe("a tenant's month", () => monthTests(server, database));
  describe('metering', () => meteringTests(server));
  describe('reports', () => reportTests(server));
  describe('crashes', () => crashTests(server, database));
});

test('with no monthly cap, usage only rides in the commits that store replies', async () => {
  function Ticker() {
    useModel('own');
    useTool({ name: 'tick', description: 'Ticks', run: () => 'tock' });
  }
  const model = async ({ history }) => ({
    role: 'assistant',
    content: [{ type: 'call', id: `call${history.length}`, name: 'tick', input: {} }],
    model: 'own',
    stop: 'tools',
    usage: { ...NO_USAGE, outputTokens: 1000 },
  });
  const own = { model, contextWindow: undefined, price: { input: 0, output: 100 } };
  await using _bulkhead = await start({ agents: [Ticker], models: { own }, env: {} });
  const commits = [];
  for (const { store } of reachable) {
    store.commits.on('commit', ({ uses, added, hold }) => {
      const replies = added.entries?.filter(({ body }) => JSON.parse(body).role === 'assistant') ?? [];
      commits.push({ uses: uses.length, replies: replies.length, hold });
    });
  }
  const ticker = init(Ticker);
  const receipt = await ticker.dispatch({ message: 'Go', budget: { submission: { costUsd: 0.3 } } });
  await expect(ticker.read(receipt)).rejects.toThrow('budget of $0.3');
  expect(commits.reduce((sum, { uses }) => sum + uses, 0)).toBe(3);
  for (const commit of commits) expect(commit).toEqual({ ...commit, uses: commit.replies, hold: undefined });
});
