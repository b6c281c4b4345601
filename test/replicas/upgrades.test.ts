import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createLogger } from '../../src/platform/logger.ts';
import { openPostgres } from '../../src/store/dialects.ts';
import { migrate, MIGRATIONS } from '../../src/store/migrate.ts';
import { createDatabase, hasPostgres } from '../support/postgres.ts';
import { useReplicas, type Replica } from '../support/replicas.ts';
import { bash, TestServer, TestTenant } from '../support/server.ts';
import { chatAt, connectTo, hang, soon, timed } from './support.ts';

describe.skipIf(!hasPostgres)('starting and restarting', () => {
  const replicas = useReplicas(2, { env: { BULKHEAD_DRAIN_MS: '100' } });
  const both = () => replicas.all as [Replica, Replica];

  test('replicas that start together on an empty database agree on its schema and keys', async () => {
    const env = {
      BULKHEAD_DATABASE_URL: await createDatabase(),
      BULKHEAD_MASTER_KEY: randomBytes(32).toString('base64'),
    };
    await using cleanUp = new AsyncDisposableStack();
    const servers = await Promise.all(
      [1, 2, 3].map(async () => cleanUp.adopt(await new TestServer().open({ env }), (one) => one.close())),
    );
    for (const [n, server] of servers.entries()) {
      const tenant = new TestTenant(servers[(n + 1) % 3]!, 'default', await server.mint({ tenant: 'default' }));
      expect((await tenant.call('listAgents', {})).items).toHaveLength(1);
    }
    await using db = await connectTo({ databaseUrl: env.BULKHEAD_DATABASE_URL });
    expect([await db.rows('select from signing_keys'), (await db.rows('select from migrations')).length]).toEqual([
      [{}],
      MIGRATIONS.length,
    ]);
  });

  test('a rolling restart drops no run, and uses up no attempt', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    await tenant.agent('once', { maxAttempts: 1 });
    const chats = [a, b, a, b].map((replica) => replica.as(tenant).chat('once'));
    const steps = [
      bash('echo 1 >> log'),
      { text: 'slow '.repeat(9), pieces: 9, gapMs: 100, ...bash('echo 2 >> log') },
      bash('cat log'),
    ];
    const receipts = await Promise.all(chats.map((chat) => chat.send(steps)));
    const stuck = tenant.chat('once');
    const { receipt, text } = await hang(replicas, stuck);
    expect(await a.stop()).toBe(0);
    // Without the handover it would wait for the lease to run out.
    expect(await timed(async () => expect((await chatAt(b, stuck).settled(receipt)).text).toBe(text))).toBeLessThan(
      4000,
    );
    await a.start();
    expect(await b.stop()).toBe(0);
    await b.start();
    for (const [n, chat] of chats.entries()) {
      const { outcome, results } = await chat.settled(receipts[n]);
      expect([outcome, results.at(-1)?.trim()]).toEqual(['completed', '1\n2']);
    }
  });

  test('a migration waits for a long reader without holding up the older replicas, which then go on', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    const chat = tenant.chat();
    await using db = await connectTo(replicas);
    await db.rows('begin');
    await db.rows('select from workspaces');
    const next = () =>
      ['conversations', 'workspaces'].map((table) => `alter table ${table} add column later bigint not null default 7`);
    const database = await openPostgres(replicas.databaseUrl, createLogger('silent'));
    const migrating = migrate(database, [...MIGRATIONS, next]).finally(() => database.db.destroy());
    await soon(
      async () =>
        (await db.rows(`select from pg_locks where not granted and relation = 'workspaces'::regclass`)).length,
    );
    expect((await chat.run([{ text: 'during' }])).text).toBe('during');
    expect(await Promise.race([migrating, sleep(0, 'waiting')])).toBe('waiting');
    await db.rows('commit');
    await migrating;
    for (const one of [chat, chatAt(b, chat), b.as(tenant).chat()])
      expect(await one.results([bash('echo after')])).toEqual([expect.stringContaining('after')]);
  });

  test('a replica stops on SIGTERM while its database hangs, and another finishes its run', async () => {
    const [a, b] = both();
    const chat = b.as(await a.tenant()).chat();
    const { receipt, text } = await hang(replicas, chat);
    b.link.hang();
    expect(await b.stop()).toBe(0);
    expect((await chatAt(a, chat).settled(receipt)).text).toBe(text);
  });
});
