import { globSync, mkdtempDisposableSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { afterEach, expect, test, vi } from 'vitest';
import { openSqlite } from '../src/store/dialects.ts';
import { migrate, SCHEMA_VERSION } from '../src/store/migrate.ts';
import { BIN, cli } from './support/cli.ts';
import { loadedModules } from './support/loaded-modules.ts';

afterEach(() => void vi.unstubAllEnvs());

test('`run` loads nothing for tokens or for serving, and each module once', async () => {
  using state = mkdtempDisposableSync(join(tmpdir(), 'bulkhead-state-'));
  vi.stubEnv('XDG_STATE_HOME', state.path);
  const modules = await loadedModules(BIN, 'run', '--model', 'offline/shell', '-m', 'true');
  expect(modules).toContain('dist/runtime/runtime.js');
  expect(modules.filter((path) => /^(dist\/auth|node_modules\/(jose|hono|undici))\//.test(path))).toEqual([]);
  expect(modules).toEqual([...new Set(modules)]);
});

test("the bundle's new database is the one that the migrations make", async () => {
  using folder = mkdtempDisposableSync(join(tmpdir(), 'bulkhead-state-'));
  await cli(['run', '--model', 'offline/shell', '-m', 'true'], { env: { XDG_STATE_HOME: folder.path } });
  using built = new DatabaseSync(globSync(join(folder.path, '**/bulkhead.db'))[0]!);
  const stepwise = openSqlite(join(folder.path, 'migrated.db'));
  await migrate(stepwise).finally(() => stepwise.db.destroy());
  using migrated = new DatabaseSync(join(folder.path, 'migrated.db'));

  const schema = 'select type, name, sql from sqlite_schema order by name';
  expect(built.prepare(schema).all()).toEqual(migrated.prepare(schema).all());
  expect(built.prepare('select version from migrations').all()).toHaveLength(SCHEMA_VERSION);
  // The bundle has only the schema, so it would lack a row that a migration puts in an empty database.
  const tables = migrated.prepare(`select name from sqlite_schema where type = 'table'`).all();
  const filled = tables.filter(({ name }) => migrated.prepare(`select 1 from ${String(name)}`).get());
  expect(filled).toEqual([{ name: 'migrations' }]);
});

test("the library's runtime loads no command line", async () => {
  const started = `await (await (await import('bulkhead')).start({ agents: [function Idle() {}] })).stop();`;
  const modules = await loadedModules('--input-type=module', '--eval', started);
  expect(modules).toContain('dist/runtime/runtime.js');
  expect(modules.filter((path) => path.startsWith('node_modules/commander/'))).toEqual([]);
});

test('a virtual shell loads no HTTP client, and no program before its use', async () => {
  const rehearse = `
    await (await import('./dist/sandbox-virtual/child/rehearsal.js')).rehearseShell();
    if (process.moduleLoadList.some((name) => name.includes('undici'))) throw new Error("Node's fetch was loaded");`;
  const modules = await loadedModules('--input-type=module', '--eval', rehearse);
  expect(modules).toContain('dist/sandbox-virtual/shell/run-script.js');
  expect(modules.filter((path) => /node_modules\/(undici|sql\.js|turndown)\//.test(path))).toEqual([]);
});
