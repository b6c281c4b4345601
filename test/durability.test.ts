import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { sql } from 'kysely';
import { describe, expect, test } from 'vitest';
import { openPostgres } from '../src/store/dialects.ts';
import { createLogger } from '../src/platform/logger.ts';
import { crashAfterEach, SEED } from './support/crashes.ts';
import { hasPostgres } from './support/postgres.ts';
import {
  bash,
  describeDatabases,
  eventually,
  sendSurely,
  TestServer,
  TestTenant,
  useServer,
  type TestChat,
} from './support/server.ts';

const slowly = (text: string) => ({ text, pieces: text.length, gapMs: 30 });

describeDatabases('SIGKILL', (database) => {
  const server = useServer({ database });

  test(`at random moments, each submission settles once and no command takes effect twice (seed ${SEED})`, async () => {
    const tenant = await server.tenant();
    const pauses = await fc.sample(fc.noBias(fc.integer({ min: 50, max: 1800 })), {
      seed: SEED,
      numRuns: database === 'sqlite' ? 6 : 3,
    });
    let killing = true;

    async function work(chat: TestChat) {
      const runs: { marks: string[]; receipt; run }[] = [];
      while (killing) {
        const marks = [0, 1, 2].map((step) => `${runs.length}.${step}`);
        const steps = marks.map((mark) => ({
          ...slowly('on it'),
          ...bash(`echo ${mark} >> log; sleep 0.1; echo ran`),
        }));
        const receipt = await sendSurely(chat, steps, `key ${runs.length}`);
        runs.push({ marks, receipt, run: await chat.settled(receipt) });
      }
      const { settlements, messages } = await chat.history();
      expect(settlements.map(({ submissionId, outcome }) => [submissionId, outcome])).toEqual(
        runs.map(({ receipt }) => [receipt.submissionId, 'completed']),
      );

      const log = (await chat.results([bash('cat log')]))[0]!.trim().split('\n');
      const outcomes = runs.flatMap(({ marks, run }) =>
        marks.map((mark, step) => ({ mark, result: run.results[step] })),
      );
      const unknown = outcomes.filter(({ result }) => result !== 'ran\n');
      for (const { result } of unknown) expect(`${chat.params.name}: ${result}`).toMatch(/^host: .*outcome is unknown/);
      const expected = outcomes.filter((outcome) => !unknown.includes(outcome) || log.includes(outcome.mark));
      expect(log).toEqual(expected.map(({ mark }) => mark));

      // What a client was shown is what the history holds.
      for (const { receipt, run } of runs) {
        const reply = messages.find(
          ({ role, submissionId }) => role === 'assistant' && submissionId === receipt.submissionId,
        )!;
        expect(reply.parts.map((part) => (part.type === 'text' ? part.text : '')).join('')).toBe(run.text);
      }
    }

    const workers = Promise.all(Array.from({ length: 10 }, (_, n) => work(tenant.chat(n % 2 ? 'host' : 'coder'))));
    await crashAfterEach(server, pauses, workers);
    killing = false;
    await workers;
  }, 120_000);
});

describe('on one server', () => {
  const server = useServer({ env: { BULKHEAD_DRAIN_MS: '2000' } });

  /** Starts a command that ignores TERM and has left its group, and returns a check for whether it lives. */
  async function startStubborn(chat: TestChat) {
    const file = join((await chat.results([bash('pwd')]))[0]!.trim(), 'pid');
    const receipt = await chat.send([
      bash(`setsid bash -c 'trap "" TERM; echo $$ > pid; sleep 60' & sleep 60`),
      { echo: true },
    ]);
    await eventually(() => existsSync(file) && readFileSync(file, 'utf8')).toMatch(/\d\n/);
    return { receipt, isAlive: () => existsSync(`/proc/${readFileSync(file, 'utf8').trim()}/cwd`) };
  }

  test('an abort that was acknowledged just before a crash still stops the command', async () => {
    const chat = (await server.tenant()).chat('host');
    const { receipt, isAlive } = await startStubborn(chat);
    await chat.abort();
    await server.crashAndRestart();
    expect((await chat.settled(receipt)).outcome).toBe('aborted');
    expect(isAlive()).toBe(false);
  });

  test('a submission that keeps being interrupted fails with the reason', async () => {
    const tenant = await server.tenant();
    await tenant.agent('fragile', { maxAttempts: 2 });
    const chat = tenant.chat('fragile');
    let seen = server.model.requests.length;
    const receipt = await chat.send([{ faults: ['hang', 'hang', 'hang'] }]);
    for (let attempt = 0; attempt < 2; attempt++) {
      await eventually(() => server.model.requests.length).toBe(++seen);
      await server.crashAndRestart();
    }
    expect((await chat.settled(receipt)).error).toMatchObject({
      type: 'attempts_exhausted',
      message: expect.stringContaining('2 attempts'),
    });
  });

  test('SIGTERM lets short work finish, and hands the rest over at no cost in attempts', async () => {
    const tenant = await server.tenant();
    await tenant.agent('once', { maxAttempts: 1, sandbox: { provider: 'local' } });
    const [short, long] = [tenant.chat(), tenant.chat('once')];
    const stubborn = await startStubborn(long);
    const finishing = short.settled(await short.send([slowly('nearly there')]));
    const exited = server.stop();
    await eventually(async () => (await fetch(`${server.url}/readyz`)).status).toBe(503);
    expect(await finishing).toMatchObject({ outcome: 'completed', text: 'nearly there' });
    const late = await short.send([{ text: 'accepted while draining' }]);
    expect(await exited).toBe(0);
    expect(stubborn.isAlive()).toBe(false);

    await server.start();
    expect(await long.settled(stubborn.receipt)).toMatchObject({
      outcome: 'completed',
      text: expect.stringContaining('outcome is unknown'),
    });
    expect((await short.settled(late)).text).toBe('accepted while draining');
  });

  test('while the disk takes no writes, messages are refused and accepted work waits', async () => {
    const tenant = await server.tenant();
    await tenant.agent('once', { maxAttempts: 1 });
    const limitFiles = (bytes: string) =>
      execFileSync('prlimit', [`--pid=${server.process.child.pid}`, `--fsize=${bytes}:`]);
    const chat = tenant.chat('once');
    const receipt = await chat.send([bash('echo once >> log'), { ...slowly('a long answer'), ...bash('cat log') }]);
    await chat.until(receipt, ({ type }) => type === 'message-delta');

    limitFiles('0');
    await expect(tenant.chat().send([])).rejects.toThrow(/disk/);
    await eventually(() => server.process.output.stderr).toContain('will be resumed');
    expect((await chat.history()).settlements).toEqual([]);
    limitFiles('unlimited');
    expect(await chat.settled(receipt)).toMatchObject({ outcome: 'completed', results: ['[No output.]', 'once\n'] });
  });
});

describe.skipIf(!hasPostgres)('on Postgres', () => {
  const server = useServer({ database: 'postgres' });

  test('a second server follows, aborts and continues what the first runs', async () => {
    const tenant = await server.tenant();
    const second = await new TestServer().open({ env: server.env });
    try {
      const here = tenant.chat();
      const there = new TestTenant(second, tenant.id, tenant.token).chat('coder', here.params.id);
      const receipt = await here.send([bash('echo kept > file'), { faults: ['hang'] }]);
      await there.until(receipt, ({ type }) => type === 'tool-output');
      await there.abort();
      expect((await there.settled(receipt)).outcome).toBe('aborted');
      expect(await there.results([bash('cat file')])).toEqual(['kept\n']);
    } finally {
      await second.close();
    }
  });

  test('a run goes on when its connections to the database are cut', async () => {
    const chat = (await server.tenant()).chat();
    const receipt = await chat.send([
      bash('echo once >> log'),
      { ...slowly('a rather long answer'), ...bash('cat log') },
    ]);
    await chat.until(receipt, ({ type }) => type === 'message-delta');
    const { db } = await openPostgres(server.env.BULKHEAD_DATABASE_URL!, createLogger('silent'));
    for (let cuts = 0; cuts < 20; cuts++) {
      await sql`select pg_terminate_backend(pid), pg_sleep(0.005) from pg_stat_activity
        where datname = current_database() and pid != pg_backend_pid()`.execute(db);
    }
    await db.destroy();
    expect(await chat.settled(receipt)).toMatchObject({ outcome: 'completed', results: ['[No output.]', 'once\n'] });
  });
});
