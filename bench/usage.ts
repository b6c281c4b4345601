import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import { DAY_MS } from '../src/protocol/durations.ts';
import { UsageQuery } from '../src/protocol/usage-reports.ts';
import { openSqlite } from '../src/store/dialects.ts';
import { openStore } from '../src/store/store.ts';
import { reportUsage } from '../src/tenants/usage.ts';
import { ratio, timed } from './support/figures.js';

const CALLS = 1_000_000;
const BATCH = 10_000;
const START = Date.UTC(2026, 0);

const QUERIES = {
  'The total': {},
  'By day, agent and model': { bucket: 'day', by: ['agent', 'model'] },
  'One owner, by day': { bucket: 'day', owner: 'user-7' },
  'One label': { label: ['ticket=7'] },
  'By a label with 20 values': { by: ['label:team'] },
  'By owner, of 1,000': { by: ['owner'] },
};

/** No two calls of an hour share their labels, so that each is a row of its own. */
const callOf = (n: number) => ({
  at: START + Math.floor((n / CALLS) * 30 * DAY_MS),
  subject: {
    agent: `agent-${n % 5}`,
    model: `vendor/model-${n % 3}`,
    owner: `user-${n % 1000}`,
    labels: JSON.stringify({ team: `team-${n % 20}`, ticket: String(n % 5000) }),
  },
  amounts: { turns: 1, input_tokens: 5000, output_tokens: 300, cost_nano_usd: 19_500_000 },
});

/** Reports on one tenant's month of a million model calls on SQLite, beside one statement that adds them all up. */
export async function* usage() {
  await using cleanUp = new AsyncDisposableStack();
  const folder = cleanUp.adopt(mkdtempSync(join(tmpdir(), 'bulkhead-bench-')), (made) =>
    rmSync(made, { recursive: true }),
  );
  const database = openSqlite(join(folder, 'usage.db'));
  const tenant = cleanUp.adopt(await openStore(database), (store) => store.close()).forTenant('busy');
  for (let first = 0; first < CALLS; first += BATCH)
    await tenant.usage.add(Array.from({ length: BATCH }, (_, n) => callOf(first + n)));
  const scan = await timed(() =>
    sql`select sum(cost_nano_usd / 1000) from usage where grain = 'detail'`.execute(database.db),
  );

  for (const [Report, given] of Object.entries(QUERIES)) {
    const query = UsageQuery.parse({ from: '2026-01-01', to: '2026-02-01', ...given });
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    await sleep(5);
    const { ms, result } = await timed(() =>
      reportUsage([tenant], query, { byTenant: false, signal: new AbortController().signal }),
    );
    await sleep(5);
    delay.disable();
    yield { Report, Calls: result.total.turns, ms, 'Ratio to a scan': ratio(ms, scan.ms), 'Stall ms': delay.max / 1e6 };
  }
}
