import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startOfHour } from '../../src/platform/periods.ts';
import { HOUR_MS } from '../../src/protocol/durations.ts';
import { createDatabase, hasPostgres } from '../support/postgres.ts';
import { Replicas } from '../support/replicas.ts';

const SCHEDULES = 1000;
const IS_GATE = `objid = 1 and database = (select oid from pg_database where datname = current_database())`;
const soon = <Value>(read: () => Value) => expect.poll(read, { timeout: 200_000, interval: 200 });

/** A database whose clock, which all of its servers follow, can be set. */
async function openDatabase() {
  const url = await createDatabase();
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query(`
    create table public.skew as select interval '0' as by;
    grant select on public.skew to public;
    alter function pg_catalog.clock_timestamp rename to true_timestamp;
    create function pg_catalog.clock_timestamp() returns timestamptz
      language sql as 'select true_timestamp() + by from public.skew'`);
  return {
    url,
    setClock: (time: number) =>
      client.query('update skew set by = $1::timestamptz - true_timestamp()', [new Date(time)]),
    rows: async (query: string) => (await client.query(query)).rows,
    count: async (query: string) => Number((await client.query(`select ${query} as n`)).rows[0].n),
  };
}

describe.skipIf(!hasPostgres)('two replicas', () => {
  test(
    'fire each of 1,000 schedules once, through a crash, a restart and a clock that is set back',
    { timeout: 300_000 },
    async () => {
      const db = await openDatabase();
      const due = startOfHour(Date.now()) + 2 * HOUR_MS;
      await db.setClock(due - HOUR_MS / 2);
      // With no proxy before the database, no limit to take turns at and no model call, only the firings take time.
      const replicas = await new Replicas().open(2, { databaseUrl: db.url, env: { BULKHEAD_DATABASE_URL: db.url } });
      onTestFinished(() => replicas.close());
      const [a, b] = replicas.all;
      const limits = { concurrentRuns: null, queuedSubmissions: null, storageBytes: null, workspaces: null };
      const tenant = await a!.tenant({ limits });
      const message = { agent: 'coder', message: 'Hello', budget: { submission: { turns: 0 } } };
      const put = (schedule: string, more: object) =>
        tenant.call('putSchedule', { params: { schedule }, body: { ...message, ...more } });
      const hourly = { cron: '0 * * * *' };
      await put('s0', { ...hourly, conversation: 'c0' });
      await put('s1', hourly);
      // The rest are copies of those two: one continues a conversation, and one begins a new one each time.
      await db.rows(`
        insert into schedules
        select tenant, 's' || n, paused, next_at, last_due_at, firings, last_started, created_at, updated_at,
          replace(definition, '"c0"', '"c' || n || '"')
        from generate_series(2, ${SCHEDULES - 1}) n join schedules on name = 's' || n % 2`);
      await expect(put('more', hourly)).rejects.toMatchObject({ type: 'limit_exceeded' });
      const admitted = () => db.count('(select count(*) from submissions)');
      const progress = async () => [
        await admitted(),
        await db.count('(select count(*) from jobs where ended_at is null)'),
      ];

      // However fast they are, the servers get no further than this until one of them is dead.
      await db.rows(`
        select pg_advisory_lock(1);
        create function gate() returns trigger language plpgsql as
          'begin perform pg_advisory_xact_lock_shared(1); return new; end';
        create trigger gate before update on firings for each row when (new.schedule like 's_50') execute function gate()`);
      await db.setClock(due);
      await soon(() => db.count(`(select count(*) from pg_locks where not granted and ${IS_GATE})`)).toBe(2);
      expect(await admitted()).toBeGreaterThan(0);
      await a!.stop('SIGKILL');
      await Promise.all([b!.stop('SIGTERM'), db.rows('select pg_advisory_unlock(1)')]);
      expect(await admitted()).toBeLessThan(SCHEDULES);
      // As if each had been cut off between its message and its end.
      await db.rows(`update jobs set state = 'pending', ended_at = null where ended_at is not null`);
      await Promise.all([a!.start(), b!.start()]);
      await soon(progress).toEqual([SCHEDULES, 0]);

      const fired = await db.rows(`
        select due_at::float8, next_at::float8, state, count(*)::int, count(distinct name)::int as schedules
        from firings join schedules on name = schedule group by 1, 2, 3`);
      expect(fired).toEqual([
        { due_at: due, next_at: due + HOUR_MS, state: 'sent', count: SCHEDULES, schedules: SCHEDULES },
      ]);

      // The witness shows that the servers have come past the hour once more.
      await tenant.call('deleteSchedule', { params: { schedule: 's0' } });
      await db.setClock(due - HOUR_MS / 2);
      await soon(() => put('witness', { at: due + 1 }).catch(() => {})).toBeDefined();
      await db.setClock(due);
      await soon(progress).toEqual([SCHEDULES + 1, 0]);
      const messages = await db.rows(`
        select messages::int, count(*)::int as schedules
        from (select sum(admitted) as messages from conversations group by labels) each group by messages`);
      expect(messages).toEqual([{ messages: 1, schedules: SCHEDULES + 1 }]);
    },
  );
});
