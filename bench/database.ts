import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { cpuMsOf, listProcesses } from '../test/support/processes.ts';
import type { Step } from '../test/support/scripted-model.ts';
import { call, sendSurely } from '../test/support/server.ts';
import { startReplicas } from './support/replicas.ts';

const IDLE_MS = 10_000;

/** At 50 pieces a second, of about a token each. */
const says = (seconds: number): Step => ({ text: 'word '.repeat(50 * seconds), pieces: 50 * seconds, gapMs: 20 });

const RUNS: Record<string, (id: string) => Step[]> = {
  'A reply in one piece': () => [{ text: 'Yes.' }],
  'A reply of 2 s': () => [says(2)],
  'Four tools, 5 s of text': (id) => [
    {
      ...says(1),
      ...call('write', { path: 'notes.txt', content: `${id}\n${'A line of some length.\n'.repeat(100)}` }),
    },
    { ...says(1), ...call('read', { path: 'notes.txt' }) },
    { ...says(1), ...call('edit', { path: 'notes.txt', oldText: id, newText: `${id} again` }) },
    { ...says(1), ...call('bash', { command: 'wc -l notes.txt > count' }) },
    says(1),
  ],
};

/** Runs at a time, and runs in all. */
const LOADS = [
  [1, 6],
  [80, 160],
] as const;

// A transaction gets an id only when it writes. The first statement of a tenant's pair only names the tenant.
const COUNTERS = String.raw`
  select pg_snapshot_xmax(pg_current_snapshot())::text::float8 as "Commits",
    sum(calls) filter (where query !~ 'set_config|pg_stat_statements')::float8 as "Statements",
    sum(rows) filter (where query ~ '^\s*(insert|update|delete)')::float8 as "Rows written",
    (pg_current_wal_insert_lsn() - '0/0')::float8 / 1000 as "WAL KB",
    (select sum(pg_total_relation_size(relid)) from pg_stat_user_tables)::float8 / 1000 as "Growth KB"
  from pg_stat_statements`;

type Figures = Record<string, number>;

const mapValues = (figures: Figures, change: (value: number, name: string) => number): Figures =>
  Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, change(value, name)]));

/** What Postgres does for a second of an idle replica, and on top of that for each run. */
export async function* database() {
  // Autovacuum would be counted against whichever row it happened to meet.
  await using replicas = await startReplicas('-c shared_preload_libraries=pg_stat_statements -c autovacuum=off');
  const { postgres, servers, here, there } = replicas;
  const client = new pg.Client(postgres.url);
  await client.connect();
  await using _client = { [Symbol.asyncDispose]: () => client.end() };
  await client.query('create extension pg_stat_statements');

  const read = async (): Promise<Figures> => ({
    ...(await client.query(COUNTERS)).rows[0],
    'Postgres CPU ms': cpuMsOf(postgres.pid()),
    // Without their sandboxes' processes, whose time is lost from sight when they end.
    'Server CPU ms': listProcesses()
      .filter(({ pid }) => servers.some(({ process }) => process.child.pid === pid))
      .reduce((sum, { cpuMs }) => sum + cpuMs, 0),
  });
  async function measure(work: () => Promise<unknown>) {
    const [before, began] = [await read(), performance.now()];
    await work();
    const used = mapValues(await read(), (value, name) => value - before[name]!);
    return { used, seconds: (performance.now() - began) / 1000 };
  }

  let started = 0;
  /** Each is a new conversation, sent to one replica and followed at either. */
  function drive(steps: (id: string) => Step[], atOnce: number, count: number) {
    const last = started + count;
    async function work() {
      while (started < last) {
        const n = started++;
        const [id, sender, follower] = [`chat-${n}`, n % 2 ? here : there, n % 4 < 2 ? here : there];
        const receipt = await sendSurely(sender.chat('coder', id), steps(id), id);
        assert.equal((await follower.chat('coder', id).settled(receipt)).outcome, 'completed');
      }
    }
    return Promise.all(Array.from({ length: atOnce }, work));
  }

  for (const steps of Object.values(RUNS)) await drive(steps, 10, 10);
  await sleep(IDLE_MS / 2);
  const idle = await measure(() => sleep(IDLE_MS));
  const idleRate = mapValues(idle.used, (value) => value / idle.seconds);
  yield {
    Work: 'A second of one idle replica',
    'At once': '',
    ...mapValues(idleRate, (rate) => rate / servers.length),
  };

  for (const [Work, steps] of Object.entries(RUNS)) {
    for (const [atOnce, count] of LOADS) {
      const { used, seconds } = await measure(() => drive(steps, atOnce, count));
      yield {
        Work,
        'At once': atOnce,
        ...mapValues(used, (value, name) => (value - idleRate[name]! * seconds) / count),
      };
    }
  }
}
