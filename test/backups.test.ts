import { execFile } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { promisify } from 'node:util';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { readConfig } from '../src/control-plane/config.ts';
import { openInstallation } from '../src/control-plane/installation.ts';
import { createLogger } from '../src/platform/logger.ts';
import { cli } from './support/cli.ts';
import { createDatabase, hasPostgres } from './support/postgres.ts';
import { bash, useServer } from './support/server.ts';

const run = promisify(execFile);
const BYTES = randomBytes(2_500_000);
const ODD_TEXT = "nul \0, emoji 😀, quote ', backslash \\";

/** Gives a tenant something of each kind, and returns a check that a server still has it all. */
async function fill(server) {
  const tenant = await server.tenant();
  await tenant.call('putSecret', { params: { secret: 'WORD' }, body: { value: 'swordfish' } });
  await tenant.agent('coder', { sandbox: { env: { WORD: { secret: 'WORD' } } } });
  const chat = tenant.chat();
  await chat.run([bash('echo kept > note'), { text: ODD_TEXT }]);
  const { id } = await tenant.call('createWorkspace', { body: {} });
  await tenant.fetch('PUT', `/v1/workspaces/${id}/files/big`, BYTES);
  const { messages } = await chat.history();
  async function expectWhole() {
    expect((await chat.history()).messages.slice(0, messages.length)).toEqual(messages);
    expect(await chat.results([bash('cat note; echo ${#WORD}')])).toEqual(['kept\n9\n']);
    const stored = await (await tenant.fetch('GET', `/v1/workspaces/${id}/files/big`)).bytes();
    expect(BYTES.equals(stored)).toBe(true);
  }
  return { tenant, expectWhole };
}

async function query(url, text) {
  const client = new pg.Client(url);
  await client.connect();
  return client.query(text).finally(() => client.end());
}

/** As a managed service gives one: its user owns it, and is no superuser. */
async function managedDatabase(user = `user_${randomUUID().slice(0, 8)}`, isNew = true) {
  const url = new URL(await createDatabase());
  if (isNew) await query(url.href, `create role ${user} login password 'secret'`);
  await query(url.href, `alter database ${url.pathname.slice(1)} owner to ${user}`);
  return Object.assign(url, { username: user, password: 'secret' });
}

describe('SQLite', () => {
  const server = useServer();
  const database = (...args) => cli(['database', ...args, '--data-dir', server.dataDir]);

  test('a backup of a running server is restored over a crashed one', async () => {
    const { tenant, expectWhole } = await fill(server);
    const file = join(server.folder, 'backup.db');
    expect((await database('backup', file)).code).toBe(0);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect((await database('backup', file)).stderr).toContain('already exists');
    const nowhere = join(server.folder, 'missing', 'backup.db');
    expect((await database('backup', nowhere)).stderr).toContain(`${nowhere} is in a folder that does not exist.`);
    expect(readdirSync(server.folder).filter((name) => name.startsWith('backup'))).toEqual(['backup.db']);
    expect((await database('restore', file)).stderr).toContain('A server is using');

    const later = tenant.chat();
    await later.run([{ text: 'after the backup' }]);
    await server.stop('SIGKILL');
    const { stdout } = await database('restore', file);
    expect(existsSync(join(/is in (.*)\.$/m.exec(stdout)![1], 'bulkhead.db-wal'))).toBe(true);
    await server.start();
    // The tests' own connection is still to the database that was replaced.
    await server.installation.store.close();
    const config = readConfig(server.env, { dataDir: server.dataDir });
    server.installation = await openInstallation(config, createLogger('silent'));
    await expectWhole();
    await expect(later.history()).rejects.toMatchObject({ type: 'stream_not_found' });
  });

  test('a file that is no whole backup replaces nothing', async () => {
    const { expectWhole } = await fill(server);
    const [whole, broken] = ['whole.db', 'broken.db'].map((name) => join(server.folder, name));
    await database('backup', whole);
    await server.stop();
    for (const content of [readFileSync(whole).subarray(0, 500_000), 'some text', '']) {
      writeFileSync(broken, content);
      expect(await database('restore', broken)).toMatchObject({ code: 1, stderr: expect.stringContaining(broken) });
    }
    await server.start();
    await expectWhole();
  });
});

describe.skipIf(!hasPostgres)('Postgres', () => {
  const server = useServer();
  const copy = (url) =>
    cli(['database', 'copy', '--data-dir', server.dataDir], { env: { BULKHEAD_DATABASE_URL: url.href } });

  test('an installation moves up from SQLite, and then through pg_dump and pg_restore', async () => {
    const { expectWhole } = await fill(server);
    const first = await managedDatabase();
    expect((await copy(first)).stderr).toContain('A server is using');
    await server.stop();
    expect(await copy(first)).toMatchObject({ code: 0, stdout: expect.stringMatching(/Copied and verified \d+ rows/) });
    expect((await copy(first)).stderr).toContain('already holds an installation');
    server.env.BULKHEAD_DATABASE_URL = first.href;
    await server.start();
    await expectWhole();

    const [dump, second] = [join(server.folder, 'dump'), await managedDatabase(first.username, false)];
    const program = (name) => join(process.env.TEST_POSTGRES_PROGRAMS!, name);
    await run(program('pg_dump'), ['--format=custom', '--enable-row-security', `--file=${dump}`, first.href]);
    await run(program('pg_restore'), [
      '--no-owner',
      '--no-acl',
      '--single-transaction',
      `--dbname=${second.href}`,
      dump,
    ]);
    await server.stop();
    server.env.BULKHEAD_DATABASE_URL = second.href;
    await server.start();
    await expectWhole();
  });

  test("a copy has every table's rows, and its triggers work again", async () => {
    const url = await managedDatabase();
    using source = new DatabaseSync(join(server.dataDir, 'bulkhead.db'));
    // A blob that is in a bucket has no bytes in its row.
    source.exec(`insert into blobs (tenant, hash, data, object, object_bytes) values ('default', 'h', x'', 'o', 9)`);
    // While a tenant's deletion is under way, its tables refuse new rows.
    source.exec(`insert into deleted_tenants select distinct tenant, 1, 0 from secrets`);
    using _undo = { [Symbol.dispose]: () => source.exec('delete from deleted_tenants') };
    await server.stop();
    expect((await copy(url)).code).toBe(0);
    const tables = source.prepare(`select name from sqlite_schema where type = 'table'`).all();
    for (const name of tables.map((table) => String(table.name))) {
      const count = `select '${name}' as name, cast(count(*) as integer) as count from ${name}`;
      expect((await query(url.href, count)).rows).toEqual(source.prepare(count).all());
    }
    await expect(query(url.href, 'update audit set at = 0')).rejects.toThrow('append-only');
    await expect(query(url.href, 'insert into secrets select * from secrets')).rejects.toThrow('has been deleted');
  });

  test('a copy that comes out different is not kept', async () => {
    const url = await managedDatabase();
    await copy(url);
    // A column that rounds its values.
    await query(url.href, `delete from signing_keys; alter table tenants alter created_at type real`);
    expect(await copy(url)).toMatchObject({ code: 1, stderr: expect.stringContaining('the table tenants differs') });
    await query(
      url.href,
      `alter table tenants alter created_at type bigint; alter table agents add check (false) not valid`,
    );
    expect((await copy(url)).stderr).toContain('Nothing was copied to Postgres: in the table agents');
    expect((await query(url.href, 'select 1 from signing_keys')).rowCount).toBe(0);
  });
});
