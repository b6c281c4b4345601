import { afterAll, beforeAll, expect, test } from 'vitest';
import { bash, describeDatabases, eventually, MODEL, type TestTenant } from '../support/server.ts';
import { copyId, fill } from './fill.ts';
import { lister, LISTS } from './lists.ts';
import { openWatchedServer, type Statement } from './statements.ts';

const CONVERSATIONS = Number(process.env.CONVERSATIONS ?? 10_000);
/** A scan of the smallest filled table would read more. */
const MOST_READ = { sqlite: 100, postgres: 300 };
/** Postgres's own catalogue, and the search for unused blobs, which has to know every tree of a tenant. */
const READS_ALL = /pg_class|union select tree from snapshots/;
const PRICES = JSON.stringify({ [MODEL]: { input: 1, output: 1 } });
const OFTEN = Object.fromEntries(['SWEEP', 'METER', 'KEEP_ALIVE'].map((name) => [`BULKHEAD_${name}_EVERY_MS`, '1000']));

describeDatabases(`with ${CONVERSATIONS} conversations`, (kind) => {
  let watched: Awaited<ReturnType<typeof openWatchedServer>>;
  let tenant: TestTenant;
  let statements: () => Statement[];
  let judged = 0;

  beforeAll(async () => {
    watched = await openWatchedServer(kind, { ...OFTEN, BULKHEAD_MODEL_PRICES: PRICES });
    tenant = await watched.server.tenant({ limits: { concurrentRuns: 1, workspaces: null, monthlyCostUsd: 100 } });
    await fill(tenant, watched.database, CONVERSATIONS);
    statements = await watched.watch();
  }, 600_000);
  afterAll(() => watched[Symbol.asyncDispose]());

  /** Checks the statements since the last call, which have to include some that fit each pattern. */
  async function expectFewReads(...patterns: RegExp[]) {
    const unjudged = () => statements().slice(judged);
    await eventually(() => {
      const sent = unjudged();
      return patterns.filter((pattern) => !sent.some(({ text }) => pattern.test(text)));
    }).toEqual([]);
    const sent = unjudged();
    judged += sent.length;
    const heavy = sent.filter(({ text, read }) => read > MOST_READ[kind] && !READS_ALL.test(text));
    expect([...new Map(heavy.map((statement) => [statement.text, statement])).values()]).toEqual([]);
    return sent;
  }

  test('the start and the chores read few rows', async () => {
    await expectFewReads(
      /from "conversations" where "admitted" >/,
      /"sleep_at" <=/,
      /"sleep_at" is not null/,
      /"expires_at" <=/,
      /with recursive heads/,
      /from "execs"/,
      /delete from "disowned"/,
    );
  });

  test('so do admission, the line, a run, its stream and an abort', async () => {
    const [old, waiting] = [tenant.chat('coder', copyId('id', 11)), tenant.chat()];
    const holding = await old.send([bash('cat file > copy'), { faults: ['hang'] }], { idempotencyKey: 'again' });
    await old.until(holding, ({ type }) => type === 'tool-output');
    const queued = await waiting.send([bash('echo new > file')], { owner: 'new', labels: { team: 'new' } });
    await old.abort();
    expect((await waiting.settled(queued)).outcome).toBe('completed');
    await expectFewReads(
      /"idempotency_key" =/,
      /order by "queued_at", "uid"/,
      /update workspaces set instance/,
      /insert into "usage"/,
    );
  });

  test('so do a history, a replay and a deletion', async () => {
    const chat = tenant.chat('coder', copyId('id', 12));
    expect((await chat.history()).messages).toHaveLength(2);
    expect((await chat.history({ limit: 1 })).messages).toHaveLength(1);
    expect((await tenant.fetch('GET', `${chat.path}?view=updates&offset=-1`)).status).toBe(200);
    expect((await tenant.fetch('DELETE', chat.path)).status).toBe(204);
    await expectFewReads(/from messages/, /from log/, /from "settlements"/, /delete from "log"/);
  });

  test('so does every list, with each filter', async () => {
    for (const list of LISTS) {
      const { items } = await (await lister(tenant, list))();
      expect.soft(items, JSON.stringify(list)).toHaveLength(list[2]);
    }
    const sent = await expectFewReads(/conversation_labels/, /workspace_labels/, /from "audit"/);
    const isSecured = sent.some(({ plan }) => plan.join().includes('bulkhead.tenant'));
    expect(isSecured).toBe(kind === 'postgres');
  });

  test('a statement that no index serves is caught', async () => {
    await tenant.call('listAudit', { query: { actor: 'nobody' } });
    await expect(expectFewReads(/replace\(actor/)).rejects.toThrow(/to deeply equal \[\]/);
  });

  test('retention goes through the conversations once, and not again for each old one', async () => {
    const { db } = watched.database;
    const last = 150;
    await db.updateTable('conversations').set({ updated_at: 0 }).where('uid', '<', copyId('conv', last)).execute();
    await db.updateTable('workspaces').set({ used_at: 0 }).where('id', '<', copyId('ws', last)).execute();
    const body = { retention: { conversationDays: 30 } };
    await watched.server.admin.call('updateTenant', { params: { tenant: tenant.id }, body });
    const firstPage = () => statements().find(({ text }) => /updated_at < .*order by "uid"/s.test(text));
    await eventually(firstPage).toBeDefined();
    expect(firstPage()!.plan.join('\n')).toContain('conversations_by_workspace');
    expect(firstPage()!.read).toBeLessThan(1.5 * CONVERSATIONS);
  });
});
