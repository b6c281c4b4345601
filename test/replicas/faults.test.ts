import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, test } from 'vitest';
import { hasPostgres } from '../support/postgres.ts';
import { useReplicas, type Replica } from '../support/replicas.ts';
import { bash, call, sendSurely } from '../support/server.ts';
import { ApiWorkspace, refusalOf } from '../support/workspace.ts';
import { chatAt, connectTo, endless, hang, isReady, soon, timed, workspaceAt } from './support.ts';

const WRONG_CLOCK = join(import.meta.dirname, '../fixtures/wrong-clock.js');

describe.skipIf(!hasPostgres)('when things fail', () => {
  const replicas = useReplicas(2);
  const both = () => replicas.all as [Replica, Replica];

  afterEach(async () => {
    for (const replica of both().slice(0, 2)) {
      replica.thaw();
      replica.link.mend();
      await soon(() => isReady(replica));
    }
  });

  test('a frozen replica that wakes writes nothing, starts no tool call, and has no command left', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    const [running, about] = [endless(a), endless(a)];
    const [busy, thinking] = [tenant.chat('host'), tenant.chat('host')];
    const receipts = [await busy.send([bash(running.command), { echo: true }])];
    await soon(running.starts);
    // Its shell is a process of its own, and so comes to its end meanwhile.
    const workspace = await ApiWorkspace.create(tenant);
    const late = await tenant.call('startCommand', {
      params: workspace.params,
      body: { command: 'sleep 3; echo late | tee file' },
    });
    // The rest of this reply, with its tool call, reaches the replica while it is frozen.
    const once = bash(about.command.replace('exec sleep 90', 'true'));
    receipts.push(await thinking.send([{ text: 'a b c d e f', pieces: 6, gapMs: 150, ...once }]));
    await thinking.until(receipts[1], ({ type }) => type === 'message-delta');
    a.freeze();

    const [interrupted, retried] = await Promise.all(
      [busy, thinking].map((chat, n) => chatAt(b, chat).settled(receipts[n])),
    );
    expect(interrupted!.text).toContain('outcome is unknown');
    expect([retried!.outcome, running.isAlive()]).toEqual(['completed', false]);
    const ended = workspaceAt(b, workspace).call('getCommand', {
      params: { command: late.id },
      query: { waitMs: 30_000 },
    });
    expect(await ended).toMatchObject({ state: 'failed' });
    await using db = await connectTo(replicas);
    const tables = ['conversations', 'entries', 'log', 'commands', 'command_output', 'blobs'];
    const written = () =>
      db.rows(
        `select ${tables.map((name) => `(select array_agg(t::text order by t::text) from ${name} t) ${name}_rows`).join()}`,
      );
    const before = await written();

    a.thaw();
    await soon(() => a.process.output.stderr.includes('could not renew its leases'));
    await sleep(1000);
    expect(await written()).toEqual(before);
    expect([running.starts(), about.starts()]).toEqual([1, 1]);
    expect((await thinking.run([{ text: 'back' }])).text).toBe('back');
  });

  test('while the database hangs, requests get 503 and commands stop; then accepted work goes on', async () => {
    const [a, b] = both();
    const tenant = await a.tenant();
    const [chat, inRun, inRequest, inBackground] = [tenant.chat('host'), endless(a), endless(a), endless(a)];
    const workspace = await ApiWorkspace.create(tenant, { provider: 'local' });
    const receipt = await chat.send([bash(inRun.command), { echo: true }]);
    const exec = refusalOf(workspace.exec(inRequest.command));
    const { id } = await tenant.call('startCommand', {
      params: workspace.params,
      body: { command: inBackground.command },
    });
    const jobs = [inRun, inRequest, inBackground];
    await soon(() => jobs.every((job) => job.starts()));

    // Both, so that only the replica itself can stop its commands.
    for (const replica of [a, b]) replica.link.hang();
    const send = async () => {
      const { status, headers } = await tenant.fetch('POST', tenant.chat().path, { kind: 'user', body: 'Hello' });
      expect([status, headers.get('retry-after')]).toEqual([503, '1']);
    };
    expect(await timed(send)).toBeLessThan(8000);
    expect(await timed(send)).toBeLessThan(1500);
    expect([await isReady(a), (await fetch(`${a.url}/healthz`)).status]).toEqual([false, 200]);
    await soon(() => jobs.every((job) => !job.isAlive()));
    expect(await exec).toBe('runtime_unavailable');

    for (const replica of [a, b]) replica.link.mend();
    await soon(() => isReady(a));
    expect((await chat.settled(receipt)).text).toContain('outcome is unknown');
    const ended = await tenant.call('getCommand', {
      params: { ...workspace.params, command: id },
      query: { waitMs: 30_000 },
    });
    expect([ended.state, inRun.starts()]).toEqual(['failed', 1]);
  });

  test('connections that are cut, or die in silence, lose no message and repeat none', async () => {
    const [a] = both();
    const tenant = await a.tenant();
    const chat = tenant.chat();
    const steps = (n: number) => [bash(`echo ${n} >> log`)];
    await sendSurely(chat, steps(1), 'k1');
    a.link.cut();
    expect(await refusalOf(chat.send(steps(0)))).toBe('runtime_unavailable');
    a.link.mend();
    await sendSurely(chat, steps(2), 'k2');
    a.link.silence();
    await sendSurely(chat, steps(3), 'k3');
    await soon(async () => (await chat.info()).pendingSubmissions === 0);
    expect(await chat.results([call('bash', { command: 'cat log' })])).toEqual([expect.stringMatching(/^1\n2\n3\s*$/)]);
  });

  test('an overloaded replica refuses new work, but no abort or health check, and keeps its leases', async () => {
    const small = await replicas.add({ env: { BULKHEAD_DATABASE_POOL: '2', BULKHEAD_OVERLOAD_MS: '600' } });
    const tenant = small.as(await both()[0].tenant());
    const [chat, stuck] = [tenant.chat(), tenant.chat()];
    await chatAt(both()[0], stuck).run([]);
    const { receipt, request } = await hang(replicas, chat);
    const refusal = (queue: string) =>
      soon(async () => {
        const answer = tenant.fetch('POST', tenant.chat().path, { kind: 'user', body: 'Hello' }).catch(() => {});
        const response = await Promise.race([answer, sleep(queue === 'processor' ? 1000 : 200)]);
        if (response?.status !== 503) return false;
        const { error } = await response.json();
        expect([error.type, response.headers.get('retry-after')]).toEqual(['overloaded', '1']);
        return error.meta.queue === queue;
      });
    await using db = await connectTo(replicas);

    await db.rows('begin');
    await db.rows('select from conversations where id = $1 for update', stuck.params.id);
    const accepted = stuck.send([{ text: 'kept' }]);
    await refusal('commits');
    await db.rows('commit');
    expect((await chatAt(both()[0], stuck).settled(await accepted)).text).toBe('kept');

    await db.rows('begin');
    await db.rows('lock table snapshots');
    const reads = Promise.all([1, 2, 3].map(() => tenant.fetch('GET', '/v1/snapshots')));
    await refusal('connections');
    const [{ now }] = await db.rows('select (extract(epoch from clock_timestamp()) * 1000)::bigint as now');
    await soon(
      async () => (await db.rows('select from runners where expires_at < $1::bigint + 6000', now)).length === 0,
    );
    expect([await isReady(small), request.closed]).toEqual([true, false]);
    await chat.abort();
    await soon(() => request.closed);
    await db.rows('commit');
    await reads;
    expect((await chatAt(both()[0], chat).settled(receipt)).outcome).toBe('aborted');

    // Short freezes make its event loop late, as work would.
    const refused = refusal('processor');
    for (let isRefused = false; !isRefused;) {
      small.freeze();
      await sleep(700);
      small.thaw();
      isRefused = await Promise.race([refused.then(() => true), sleep(100, false)]);
    }
    await small.stop();
  });

  test(
    '500 conversations that stream at once, started 32 at a time, are no overload',
    { timeout: 240_000 },
    async () => {
      const tenant = await both()[0].tenant();
      const chats = Array.from({ length: 500 }, () => tenant.chat());
      const waiting = chats.values();
      const steps = [{ text: 'word '.repeat(10), pieces: 10, gapMs: 100 }];
      const outcomes: Promise<string>[] = [];
      async function sendEach() {
        for (const chat of waiting) outcomes.push(chat.settled(await chat.send(steps)).then(({ outcome }) => outcome));
      }
      await Promise.all(Array.from({ length: 32 }, sendEach));
      expect(await Promise.all(outcomes)).toEqual(chats.map(() => 'completed'));
    },
  );

  test('a replica whose clock is half an hour ahead ends nothing early', async () => {
    const [a] = both();
    const tenant = await a.tenant();
    await tenant.agent('careful', { approvals: { write: 'ask' }, waitMs: 600_000, timeoutMs: 600_000 });
    const chat = tenant.chat('careful');
    const workspace = await ApiWorkspace.create(tenant, { provider: 'local', ttlMs: 600_000 });
    const receipt = await chat.send([call('write', { path: 'a', content: '' }), { text: 'written' }]);
    const ahead = await replicas.add({ env: { NODE_OPTIONS: `--import ${WRONG_CLOCK}`, WRONG_CLOCK_MS: '1800000' } });
    const there = ahead.as(tenant);
    const request = await soon(async () => (await there.call('listRequests', {})).items[0]);
    await there.call('decideRequest', { params: { request: request.id }, body: { approved: true } });
    expect((await chat.settled(receipt)).text).toBe('written');
    expect(await workspace.state()).toBe('ready');
    expect((await there.call('createWorkspace', { body: {} })).createdAt).toBeLessThan(Date.now() + 60_000);
    await ahead.stop();
  });
});
