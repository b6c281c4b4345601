import { join } from 'node:path';
import { sql } from 'kysely';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createLogger } from '../src/platform/logger.ts';
import { NewTenant } from '../src/protocol/tenants.ts';
import { RequestRate } from '../src/runtime/limits/request-rate.ts';
import { openPostgres, openSqlite } from '../src/store/dialects.ts';
import { MIGRATIONS } from '../src/store/migrate.ts';
import { openStore } from '../src/store/store.ts';
import { accepted, refusedBy, times } from './limits/support.ts';
import { createDatabase } from './support/postgres.ts';
import { describeDatabases } from './support/server.ts';
import { scratchFolder } from './support/tree-fixtures.ts';

/** Rows of the first schema: 10 bytes of conversation, 3 of output, 2 of an agent, 4 of a blob and 2 of a blob that nothing names. */
const FIRST_ROWS = [
  `tenants values ('old', '{"providers":[],"limits":{}}', 0, 0)`,
  `conversations values ('old', 'a', 'c', 'uid', 1, 1, 1, 0, 0, null, 0, 0, null, null, null, null, 0, null, null, 0, '{}', 0, 0)`,
  `log values ('old', 'uid', 1, 'é', 'x')`,
  `messages values ('old', 'uid', 1, 1, 'ab')`,
  `entries values ('old', 'uid', 1, 0, 0, 'ab')`,
  `attachments values ('old', 'uid', 'a', 'image/png', 'abc')`,
  `workspaces (tenant, id, provider, transactional, state, spec, labels, base, loss_told, unpack_replace, created_at)
    values ('old', 'w', 'virtual', 1, 'ready', '{}', '{}', '', 0, 0, 0)`,
  `command_output values ('old', 'w', 'c', 0, 3, 'abc')`,
  `blobs values ('old', 'named', 'abcd'), ('old', 'unnamed', 'ab')`,
  `agents values ('old', 'a', '{}', 0, 0)`,
  `unnamed_blobs values ('old', 'unnamed', 0)`,
];

describeDatabases('limits in the store', (kind) => {
  const connect = async () =>
    kind === 'sqlite'
      ? openSqlite(join(scratchFolder(), 'db'))
      : openPostgres(await createDatabase(), createLogger('silent'));

  async function open(limits: object) {
    const database = await connect();
    const store = await openStore(database);
    onTestFinished(() => store.close());
    await store.tenants.create(NewTenant.parse({ id: 'acme', limits }));
    return { store, db: database.db };
  }

  test('a tenant from before limits has none, and what it stored is counted', async () => {
    const database = await connect();
    for (const statement of [
      ...MIGRATIONS[0](database),
      'create table migrations (version bigint primary key, applied_at bigint not null)',
      ...['migrations values (1, 0)', ...FIRST_ROWS].map((rows) => `insert into ${rows}`),
    ])
      await sql.raw(statement).execute(database.db);
    const store = await openStore(database);
    onTestFinished(() => store.close());
    expect(await store.tenants.limitsOf('old')).toEqual({});
    expect(await store.forTenant('old').tally()).toMatchObject({
      bytes: 19,
      unnamed_bytes: 2,
      workspaces: 1,
      pending: 1,
      lined: 1,
    });
    expect(await store.runners.nextInLine('old', 1)).toMatchObject([{ uid: 'uid', bytes: 10, owner: null }]);
  });

  test('the next minute has all of its requests, and none left over from the last', async () => {
    const { store, db } = await open({ requestsPerMinute: 50 });
    const [first, second] = [new RequestRate(store), new RequestRate(store)];
    await first.admit('acme');
    await sql`update request_windows set ends_at = ends_at - 60000`.execute(db);
    const now = performance.now.bind(performance);
    using _clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 60_000);
    for (let n = 0; n < 50; n++) await second.admit('acme');
    for (const rate of [first, second])
      await expect(rate.admit('acme')).rejects.toMatchObject(refusedBy('requestsPerMinute'));
  });

  test.each([
    ['queuedSubmissions', 3],
    ['storageBytes', 35],
  ])('a burst of reviews never passes %s, and retention frees their bytes', async (limit, allowed) => {
    const limits = { [limit]: allowed };
    const { store, db } = await open(limits);
    const { reviews, totals, retention } = store.forTenant('acme');
    const row = {
      state: 'queued',
      released: 0,
      created_at: 0,
      updated_at: 0,
      request: '0123456789',
      conversations: '',
    };
    const insert = (n: number) =>
      reviews.insert({ ...row, id: `rev_${n}` } as never, { kind: 'run', key: `${n}`, payload: n }, limits);
    expect(await accepted(limit, times(8, insert))).toHaveLength(3);
    expect((await totals.read()).bytes).toBe(30);
    await sql`update reviews set released = 1`.execute(db);
    expect(await retention.delete('reviews', 1, new AbortController().signal)).toBe(3);
    expect((await totals.read()).bytes).toBe(0);
  });

  test.each(['bytes', 'unnamed_bytes'])(
    "saving a sandbox's files may pass the limit, but not far (%s)",
    async (column) => {
      const { store, db } = await open({ storageBytes: 1 });
      const save = (name: string) => store.forTenant('acme').overdrawnBlobs.put(new Map([[name, Buffer.from(name)]]));
      await save('first');
      await sql.raw(`update tenant_totals set ${column} = 12000000000`).execute(db);
      await expect(save('second')).rejects.toMatchObject(refusedBy('storageBytes'));
    },
  );

  test('a tenant cannot fill the disk with files that it has deleted', async () => {
    const { store, db } = await open({ storageBytes: 100 });
    const put = (name: string) => store.forTenant('acme').blobs.put(new Map([[name, Buffer.from(name)]]));
    await put('first');
    await sql`update tenant_totals set unnamed_bytes = 2000000000`.execute(db);
    await expect(put('second')).rejects.toMatchObject({ meta: { limit: 'storageBytes', retryAfterMs: 3_600_000 } });
    await put('first');
  });
});
