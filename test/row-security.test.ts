import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { createLogger } from '../src/platform/logger.ts';
import { openPostgres, type Database } from '../src/store/dialects.ts';
import { migrate, MIGRATIONS, tenantTables } from '../src/store/migrate.ts';
import { unsecuredTables } from '../src/store/row-security.ts';
import { storeOn } from '../src/store/store.ts';
import { cli } from './support/cli.ts';
import { createDatabase, hasPostgres } from './support/postgres.ts';

/** A new database, and the URL of a new user with these attributes who owns it and a schema of its own name. */
async function ownedBy(attributes: string) {
  const url = new URL(await createDatabase());
  const [name, password] = [`u${randomUUID().slice(0, 8)}`, randomUUID()];
  const client = new pg.Client(url.href);
  await client.connect();
  await client.query(`create role ${name} login password '${password}' ${attributes};
    alter database ${url.pathname.slice(1)} owner to ${name}; create schema authorization ${name}`);
  await client.end();
  return Object.assign(url, { username: name, password }).href;
}

const later = () => [
  'create table notes (tenant text not null, id text not null, body text, primary key (tenant, id))',
];
const connect = (url: string) => openPostgres(url, createLogger('silent'));

/** What a handle of acme's can do to its neighbour when its queries forget the tenant. */
async function reachOf(database: Database) {
  const { db } = database;
  await sql`delete from notes`.execute(db);
  await sql`insert into notes values ('acme', 'a', 'own'), ('other', 'a', 'foreign'), ('other', 'b', 'foreign')`.execute(
    db,
  );
  const bound = database.boundTo('acme');
  const seen = (await sql<{ body: string }>`select distinct body from notes order by 1`.execute(bound)).rows;
  await bound.transaction().execute((trx) => sql`update notes set body = 'changed' where id = 'a'`.execute(trx));
  await sql`delete from notes where id = 'b'`.execute(bound);
  await sql`insert into notes values ('other', 'c', 'planted')`.execute(bound).catch(() => {});
  await sql`update notes set tenant = 'other', id = 'd' where tenant = 'acme'`.execute(bound).catch(() => {});
  const left = (await sql<{ body: string }>`select body from notes where tenant = 'other' order by id`.execute(db))
    .rows;
  return { seen: seen.map(({ body }) => body), left: left.map(({ body }) => body) };
}
const WALLED = { seen: ['own'], left: ['foreign', 'foreign'] };

describe.runIf(hasPostgres).each([
  ['a superuser', createDatabase],
  ['an owner who cannot create roles', () => ownedBy('nocreaterole')],
  ['an owner who bypasses row-level security', () => ownedBy('bypassrls createrole')],
])('row-level security for %s', (_name, makeUrl) => {
  let database: Database;
  beforeAll(async () => {
    database = await connect(await makeUrl());
    await migrate(database);
    await sql`create table invoices (tenant text)`.execute(database.db);
    await migrate(database, [...MIGRATIONS, later]);
  });
  afterAll(() => database.db.destroy());

  test("covers every table of a tenant's, and none of the operator's", async () => {
    const tables = await tenantTables(database);
    expect(tables.map(({ name }) => name)).toEqual(expect.arrayContaining(['blobs', 'log', 'secrets', 'audit']));
    expect(await unsecuredTables(database, [...tables, { name: 'invoices', key: '' }])).toEqual(['invoices']);
  });

  test('keeps a query that forgets its tenant from foreign rows, which it reaches without the wall', async () => {
    expect(await reachOf(database)).toEqual(WALLED);
    await sql`alter table notes disable row level security`.execute(database.db);
    expect(await reachOf(database)).toEqual({ seen: ['foreign', 'own'], left: ['changed', 'planted', 'changed'] });
    await migrate(database, [...MIGRATIONS, later]);
    expect(await reachOf(database)).toEqual(WALLED);
    expect((await sql`select * from notes`.execute(database.boundTo(''))).rows).toEqual([]);
  });

  test("stands behind the store's handle", async () => {
    const store = storeOn(database);
    await store.forTenant('acme').agents.put('coder', {} as never);
    // Only the policy can now tell the two apart.
    await sql`alter policy own_tenant on agents using (current_setting('bulkhead.tenant') = '=other')`.execute(
      database.db,
    );
    expect(await store.forTenant('acme').agents.get('coder')).toBeUndefined();
  });

  test('takes one round trip, and leaves nothing on the connection, even after a failure', async () => {
    const bound = database.boundTo('acme');
    const who = sql`select pg_backend_pid() as pid, current_user = session_user as same, current_setting('search_path') as path,
      coalesce(current_setting('bulkhead.tenant', true), '') as tenant`;
    const before = (await who.execute(database.db)).rows[0] as { pid: number };
    using sync = vi.spyOn(pg.Connection.prototype, 'sync');
    using simple = vi.spyOn(pg.Connection.prototype, 'query');
    expect((await who.execute(bound)).rows).toMatchObject([{ pid: before.pid, tenant: '=acme' }]);
    expect(sync.mock.calls.length + simple.mock.calls.length).toBe(1);
    await bound.transaction().execute((trx) => who.execute(trx));
    await expect(bound.transaction().execute((trx) => sql`select 1 / 0`.execute(trx))).rejects.toThrow('by zero');
    expect((await who.execute(database.db)).rows).toEqual([before]);
  });
});

test.runIf(hasPostgres)('doctor says whether row-level security is in force', async () => {
  async function findingFor(url: string) {
    const database = await connect(url);
    await migrate(database).finally(() => database.db.destroy());
    const { stdout } = await cli(['doctor', '--json'], { env: { BULKHEAD_DATABASE_URL: url } });
    return JSON.parse(stdout).findings.find(({ check }) => check === 'row-level security');
  }
  expect(await findingFor(await createDatabase())).toMatchObject({ status: 'ok' });
  expect(await findingFor(await ownedBy('bypassrls nocreaterole'))).toMatchObject({
    status: 'warning',
    fix: expect.stringContaining('NOBYPASSRLS'),
  });
});
