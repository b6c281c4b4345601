import { join } from 'node:path';
import { describe } from 'vitest';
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
