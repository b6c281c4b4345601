import { describe, expect, test } from 'vitest';
import { hasPgBouncer, startPgBouncer } from '../support/pgbouncer.ts';
import { createDatabase, hasPostgres } from '../support/postgres.ts';
import { Replicas, useReplicas, type Replica } from '../support/replicas.ts';
import { bash, call } from '../support/server.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { ApiWorkspace } from '../support/workspace.ts';
import {
  chatAt,
  connectTo,
  endless,
  hang,
  medianOf,
  soon,
  SOONER_THAN_A_POLL_MS,
  timed,
  abortDelay,
  workspaceAt,
} from './support.ts';

describe.skipIf(!hasPostgres)('two replicas', () => {
  const replicas = useReplicas(2);
  const both = () => replicas.all as [Replica, Replica];

  test('an abort at one cuts the model call of the other within 250 ms, and kills its command', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    expect(await abortDelay(replicas, tenant, b)).toBeLessThan(250);

    const [chat, job] = [tenant.chat('host'), endless(a)];
    const receipt = await chat.send([bash(job.command)]);
    await soon(job.starts);
    await chatAt(b, chat).abort();
    expect((await chatAt(b, chat).settled(receipt)).outcome).toBe('aborted');
    expect(job.isAlive()).toBe(false);
  });

  test("a reader at one gets the other's first text without waiting for a poll", async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    const lateMs = await medianOf(async () => {
      const chat = tenant.chat();
      const receipt = await chat.send([{ text: 'one two', gapMs: 60 }]);
      const arrival = (reader = chat) => timed(() => reader.until(receipt, ({ type }) => type === 'message-delta'));
      const [near, far] = await Promise.all([arrival(), arrival(chatAt(b, chat))]);
      return far - near;
    });
    expect(lateMs).toBeLessThan(SOONER_THAN_A_POLL_MS);
  });

  test('a background command is killed from the other without waiting for a poll', async () => {
    const [a, b] = both();
    const workspace = await ApiWorkspace.create(await a.tenant(), { provider: 'local' });
    const killMs = await medianOf(async () => {
      const job = endless(a);
      const { id } = await workspace.tenant.call('startCommand', {
        params: workspace.params,
        body: { command: job.command },
      });
      await soon(job.starts);
      const kill = () => workspaceAt(b, workspace).call('killCommand', { params: { command: id } });
      return timed(async () => expect([await kill(), job.isAlive()]).toMatchObject([{ state: 'killed' }, false]));
    });
    // Without wake-ups it takes two polls.
    expect(killMs).toBeLessThan(2 * SOONER_THAN_A_POLL_MS);
  });

  test('a conversation moves there and back at once, and each replica sees all of it', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    await tenant.agent('careful', { approvals: { write: 'ask' } });
    const chat = tenant.chat('careful');
    let said = '';
    for (const [turn, here, there] of [
      [1, a, b],
      [2, b, a],
      [3, a, b],
    ] as const) {
      const receipt = await chatAt(here, chat).send([
        call('write', { path: `f${turn}`, content: '' }),
        { text: `said-${turn}` },
      ]);
      const request = await soon(async () => (await tenant.call('listRequests', {})).items[0]);
      await soon(async () => (await chat.info()).waiting);
      await there.as(tenant).call('decideRequest', { params: { request: request.id }, body: { approved: true } });
      // A lease that had to run out would take five seconds.
      expect(await timed(() => chatAt(here, chat).settled(receipt))).toBeLessThan(4000);
      expect(
        JSON.stringify(replicas.model.requests.at(-1)!.body)
          .match(/"said-\d"/g)
          ?.join('') ?? '',
      ).toBe(said);
      said += `"said-${turn}"`;
    }
    expect(await chat.results([call('glob', { pattern: 'f*' })])).toEqual(['f1\nf2\nf3']);
  });

  test('a slot that comes free at one starts what the other has queued', async () => {
    const [a, b] = both();
    const tenant = await a.tenant({ limits: { concurrentRuns: 1 } });
    const [first, second] = [tenant.chat(), b.as(tenant).chat()];
    await hang(replicas, first);
    const receipt = await second.send([{ text: 'next' }]);
    await first.abort();
    expect((await second.settled(receipt)).text).toBe('next');
  });

  test('a revocation notifies from any program, and a notification that is not ours does no harm', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    await b.as(tenant).call('listAgents', {});
    await using db = await connectTo(replicas);
    await db.rows(
      `select pg_notify('bulkhead', $1)`,
      'x\nerror\nslot ZXJyb3I=\nconversation %%\nline AA==\njobs AA==\n__proto__',
    );
    let heard = false;
    const { links, wakeups } = b.installation.store;
    using _listening = await links!.listen(
      'bulkhead',
      (payload) => (heard ||= payload.endsWith('\nnotice')),
      () => {},
    );
    expect(wakeups.arrive).toBe(false);
    await a.admin.call('revokeTenantTokens', { params: { tenant: tenant.id }, body: { all: true } });
    await soon(() => heard);
    await soon(async () => (await b.as(tenant).fetch('GET', '/v1/agents')).status === 401);
  });

  test('a claim skips a row that is locked, and so holds up no other conversation', async () => {
    const [a] = both();
    const tenant = await a.tenant({ limits: { concurrentRuns: 0 } });
    const [locked, free] = [tenant.chat(), tenant.chat()];
    const setLimit = (concurrentRuns: number) =>
      a.admin.call('updateTenant', { params: { tenant: tenant.id }, body: { limits: { concurrentRuns } } });
    const receipts = [await locked.send([{ text: 'late' }]), await free.send([{ text: 'early' }])];
    await using db = await connectTo(replicas);
    await db.rows('begin');
    await db.rows('select from conversations where id = $1 for update', locked.params.id);
    await setLimit(5);
    expect((await free.settled(receipts[1])).text).toBe('early');
    await db.rows('commit');
    expect((await locked.settled(receipts[0])).text).toBe('late');
  });

  test('a listener that dies in silence costs a poll, and is replaced', async () => {
    const direct = await new TcpProxy(replicas.databaseUrl).open();
    const deaf = await replicas.add({ env: { BULKHEAD_DATABASE_DIRECT_URL: direct.url } });
    const tenant = await deaf.tenant();
    const [chat, other] = [tenant.chat(), both()[1]];
    const { request } = await hang(replicas, chat);
    await using db = await connectTo(replicas);
    const listeners = async () =>
      (await db.rows(`select from pg_stat_activity where datname = current_database() and query like 'listen%'`))
        .length;
    await soon(async () => (await listeners()) === 3);
    await soon(
      async () =>
        (await db.rows(`select from pg_stat_activity where datname = current_database() and query like '%pg_notify%'`))
          .length >= 3,
    );

    direct.silence();
    await chatAt(other, chat).abort();
    await soon(() => request.closed);
    await soon(async () => (await listeners()) === 4);
    expect(await abortDelay(replicas, tenant, other)).toBeLessThan(SOONER_THAN_A_POLL_MS);
    await direct.close();
  });
});

test.runIf(hasPostgres && hasPgBouncer)(
  'replicas work behind PgBouncer, and are woken through a direct URL',
  async () => {
    const direct = await createDatabase();
    await using pooler = await startPgBouncer(direct);
    await using cleanUp = new AsyncDisposableStack();
    const replicas = cleanUp.adopt(new Replicas(), (all) => all.close());
    await replicas.open(2, { databaseUrl: pooler.url, env: { BULKHEAD_DATABASE_DIRECT_URL: direct } });
    const [a, b] = replicas.all as [Replica, Replica];
    const polling = await replicas.add({ env: { BULKHEAD_DATABASE_DIRECT_URL: '' } });

    // More tenants than the pooler has connections, so that each connection serves several.
    const tenants = await Promise.all(Array.from({ length: 6 }, () => a.tenant()));
    const steps = (content: string) => [call('write', { path: 'a', content }), call('read', { path: 'a' })];
    const results = await Promise.all(
      tenants.map((tenant, n) => replicas.all[n % 3]!.as(tenant).chat('coder', 'same').results(steps(tenant.id))),
    );
    expect(results.map(([, read]) => read)).toEqual(tenants.map(({ id }) => expect.stringContaining(id)));
    expect(await abortDelay(replicas, tenants[0]!, b)).toBeLessThan(SOONER_THAN_A_POLL_MS);

    const chat = polling.as(tenants[0]!).chat();
    const { receipt } = await hang(replicas, chat);
    await chatAt(a, chat).abort();
    expect((await chat.settled(receipt)).outcome).toBe('aborted');
    await soon(() => polling.process.output.stderr.includes('BULKHEAD_DATABASE_DIRECT_URL'));
    expect(a.process.output.stderr).not.toMatch(/BULKHEAD_DATABASE_DIRECT_URL|Row-level security/);
  },
);
