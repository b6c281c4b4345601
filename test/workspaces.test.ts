import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { createLocalConnector } from '../src/sandbox-local/connector.ts';
import { describeWorkspaceApi } from './contract/workspace-api.ts';
import { hasPostgres } from './support/postgres.ts';
import { bash, describeDatabases, eventually, TestServer, TestTenant, useServer } from './support/server.ts';
import { file } from './support/tree-fixtures.ts';
import {
  ApiWorkspace,
  backUp,
  isAlive,
  lingering,
  refusalOf,
  tarOf,
  textOf,
  workspaceOf,
} from './support/workspace.ts';

const GRACE_MS = 700;

/** `eventually` does not work in concurrent tests. */
const becomes = (read: () => unknown, value: unknown) =>
  vi.waitFor(async () => expect(await read()).toBe(value), { timeout: 30_000 });

describeDatabases('workspaces over time', (database) => {
  const env = { BULKHEAD_SWEEP_EVERY_MS: '100', BULKHEAD_STRAY_GRACE_MS: String(GRACE_MS) };
  const server = useServer({ database, env });
  let tenant: TestTenant;
  beforeAll(async () => {
    tenant = await server.tenant();
  });

  const create = (body: object = {}) => ApiWorkspace.create(tenant, { provider: 'local', ...body });
  const folderOf = async (workspace: ApiWorkspace) => (await workspace.sh('pwd')).trim();
  const strays = () => server.admin.call('listStrays', {});

  test.concurrent('a workspace sleeps when idle, which ends what was left running, and wakes on use', async () => {
    const workspace = await create({ idleMs: 300 });
    await workspace.sh('sleep 600 & echo $! > pid');
    await becomes(() => workspace.state(), 'asleep');
    const asleep = await tenant.call('listWorkspaces', { query: { state: 'asleep' } });
    expect(asleep.items).toContainEqual(await workspace.info());
    expect(await isAlive(workspace)).toBe(false);
    await becomes(() => workspace.state(), 'asleep');
  });

  test.concurrent('a background command or an upload keeps it awake', async () => {
    const [running, receiving] = [await create({ idleMs: 100 }), await create({ idleMs: 100 })];
    const id = await running.start(lingering());
    const upload = receiving.upload('files/a');
    await upload.send(Buffer.alloc(8 * 1024 * 1024));
    const idle = await create({ idleMs: 500 });
    await becomes(() => idle.state(), 'asleep');
    expect([await running.state(), await receiving.state()]).toEqual(['ready', 'ready']);
    expect(await running.kill(id)).toMatchObject({ state: 'killed' });
    expect(await upload.end()).toEqual({ status: 204 });
    await becomes(() => running.state(), 'asleep');
  });

  test.concurrent('a time to live deletes a workspace, and can be changed or taken away', async () => {
    const [spared, ending] = [await create({ ttlMs: 60_000 }), await create()];
    const { createdAt, expiresAt } = await spared.info();
    expect(expiresAt).toBe(createdAt + 60_000);
    expect(await spared.call('updateWorkspace', { body: { labels: {} } })).toMatchObject({ expiresAt });
    expect(await spared.call('updateWorkspace', { body: { ttlMs: null } })).toMatchObject({ expiresAt: null });

    const [folder, snapshot] = [await folderOf(ending), await ending.snapshot()];
    await ending.logs(await ending.start(lingering()));
    const pid = await ending.read('pid');
    await ending.call('updateWorkspace', { body: { ttlMs: 1 } });
    const virtual = await create({ provider: 'virtual', ttlMs: 1 });
    for (const workspace of [ending, virtual]) {
      await becomes(() => refusalOf(workspace.info()), 'workspace_not_found');
    }
    await becomes(() => existsSync(folder), false);
    await spared.write('pid', pid);
    expect(await isAlive(spared)).toBe(false);
    expect((await tenant.call('listSnapshots', { query: { workspace: ending.id } })).items).toEqual([snapshot]);
  });

  test.concurrent('a lost folder is reported and never replaced, until it comes back or is restored', async () => {
    const chat = tenant.chat('host');
    await chat.results([bash('echo saved > a')]);
    const workspace = await workspaceOf(chat);
    const [folder, snapshot] = [await folderOf(workspace), await workspace.snapshot()];
    renameSync(folder, `${folder}.away`);
    const { results, chunks } = await chat.run([bash('ls')]);
    expect(results).toEqual([expect.stringContaining('gone')]);
    expect(chunks.map(({ type }) => type)).toContain('tool-output-error');
    expect(await refusalOf(workspace.write('b', ''))).toBe('sandbox_gone');
    expect([await workspace.state(), existsSync(folder)]).toEqual(['lost', false]);
    renameSync(`${folder}.away`, folder);
    expect([await workspace.read('a'), await workspace.state()]).toEqual(['saved\n', 'ready']);

    // No call has met this loss yet.
    rmSync(folder, { recursive: true });
    expect(await workspace.restore(snapshot.id)).toMatchObject({ state: 'ready' });
    expect(await chat.results([bash('cat a')])).toEqual(['saved\n']);
    rmSync(await folderOf(workspace), { recursive: true });
    await workspace.call('deleteWorkspace');
  });

  test.concurrent('racing starts cannot pass the limit on background commands', async () => {
    const workspace = await create({ provider: 'virtual' });
    const starts = Array.from({ length: 36 }, () => refusalOf(workspace.start('sleep 600')));
    expect((await Promise.all(starts)).filter((type) => type !== 'no refusal')).toEqual(
      Array.from({ length: 4 }, () => 'too_many_commands'),
    );
    await workspace.call('sleepWorkspace');
    expect(await workspace.ended(await workspace.start('true'))).toMatchObject({ state: 'exited' });
  });

  /** A sandbox that no workspace owns. */
  async function plant(installation: string, workspaceId: string) {
    const connector = createLocalConnector({ root: server.localRoot, installation });
    const instanceId = await connector.create({ tenant: tenant.id, workspaceId });
    await connector.close();
    return join(server.localRoot, instanceId);
  }

  async function afterASweepFrom(time: number) {
    // The first to end after that time may have begun before it.
    for (let sweeps = 0; sweeps < 2; sweeps++) {
      await eventually(async () => (await strays()).sweptAt).toBeGreaterThan(time);
      time = Date.now();
    }
  }

  test('the sweep destroys a stray after its grace, and nothing else', async () => {
    const [owned, deleted] = [await create(), await create()];
    await deleted.call('deleteWorkspace');
    mkdirSync(join(server.localRoot, 'by-hand'));
    const kept = [await folderOf(owned), await plant('another', 'ws_a'), join(server.localRoot, 'by-hand')];
    const plantedAt = Date.now();
    const stray = await plant(server.installation.id, 'ws_a');
    await eventually(() => existsSync(stray)).toBe(false);
    expect(Date.now() - plantedAt).toBeGreaterThanOrEqual(GRACE_MS);
    expect(kept.filter(existsSync)).toEqual(kept);

    // As a create leaves it that overlapped the deletion. It is no sign of a restore, even to a new server.
    await server.stop('SIGKILL');
    const late = await plant(server.installation.id, deleted.id);
    await server.start();
    await eventually(() => existsSync(late)).toBe(false);
    await eventually(strays).toMatchObject({ held: false, items: [] });
  });

  /** Returns the folder of a workspace that the database no longer knows. */
  async function forgetAWorkspace(rewind: (restore: () => Promise<void>) => Promise<void>) {
    const restore = await backUp(server);
    await eventually(() => refusalOf(tenant.call('listWorkspaces', {}))).toBe('no refusal');
    const workspace = await create();
    await workspace.write('only-copy', '');
    const folder = await folderOf(workspace);
    await afterASweepFrom(Date.now());
    await rewind(restore);
    await eventually(() => refusalOf(workspace.info())).toBe('workspace_not_found');
    return { folder, id: workspace.id };
  }

  async function expectKeptUntilConfirmed({ folder, id }: { folder: string; id: string }) {
    await afterASweepFrom(Date.now() + GRACE_MS);
    const items = [{ provider: 'local', tenant: tenant.id, workspaceId: id }];
    expect(await strays()).toMatchObject({ held: true, items });
    expect(readdirSync(folder)).toEqual(['only-copy']);
    expect(server.process.output.stderr).toContain('POST /v1/strays/confirm');
    expect(await refusalOf(tenant.call('confirmStrays', {}))).toBe('forbidden');
    expect(await server.admin.call('confirmStrays', {})).toMatchObject({ held: false, items });
    await eventually(() => existsSync(folder)).toBe(false);
  }

  test('after a restore of the database, it only reports until the operator confirms', async () => {
    const forgotten = await forgetAWorkspace(async (restore) => {
      await server.stop('SIGKILL');
      await restore();
      // The stray comes into view only later, as on a disk that is mounted late.
      renameSync(server.localRoot, `${server.localRoot}.away`);
      await server.start();
      await afterASweepFrom(Date.now());
      // A mount hides what a replica has put there: the name of its disk.
      rmSync(server.localRoot, { recursive: true, force: true });
      renameSync(`${server.localRoot}.away`, server.localRoot);
    });
    await expectKeptUntilConfirmed(forgotten);
  });

  if (database === 'sqlite') return;

  test('the same holds for a restore under a running server', async () => {
    await expectKeptUntilConfirmed(await forgetAWorkspace((restore) => restore()));
  });

  describeWorkspaceApi({ provider: 'virtual', server, parts: ['records'] });
});

describe.skipIf(!hasPostgres)('workspaces with two servers on Postgres', () => {
  const server = useServer({ database: 'postgres' });
  const second = new TestServer();
  let tenant: TestTenant;
  beforeAll(async () => {
    tenant = await server.tenant();
    await second.open({ env: server.env });
  });
  afterAll(() => second.close());

  /** One workspace, through each of the servers. */
  async function create(provider: string) {
    const here = await ApiWorkspace.create(tenant, { provider });
    return { here, there: new ApiWorkspace(new TestTenant(second, tenant.id, tenant.token), here.id) };
  }

  describe.concurrent.each(['virtual', 'local'])('on %s', (provider) => {
    const endless = provider === 'local' ? lingering() : 'echo started; sleep 600';

    test("one reads and kills the other's background command", async () => {
      const { here, there } = await create(provider);
      const id = await here.start(endless);
      expect(textOf((await there.logs(id)).output)).toBe('started\n');
      expect(await there.kill(id)).toMatchObject({ state: 'killed' });
      if (provider === 'local') expect(await isAlive(there)).toBe(false);

      const other = await here.start(endless);
      await there.logs(other);
      await there.call('sleepWorkspace');
      expect(await there.call('listCommands')).toMatchObject({ items: [{ id: other, state: 'killed' }, { id }] });
    });

    test('writers through both lose nothing', async () => {
      const { here, there } = await create(provider);
      const names = Array.from('abcdefghijkl');
      await Promise.all(names.map((name, index) => (index % 2 ? here : there).write(`dir/${name}`, name)));
      expect(await there.names('dir')).toEqual(names);
    });
  });

  test('output keeps NUL, and a flood keeps its end', async () => {
    const { here, there } = await create('local');
    const id = await here.start(String.raw`yes | head -c 9000000; printf 'a\0é'`);
    await there.ended(id);
    expect(await there.logs(id)).toMatchObject({ truncated: true, done: false });
    expect(await there.follow(id, 9_000_000)).toMatchObject({ output: [{ text: 'a\0é' }], truncated: false });
  });

  test('when one dies, the other stops its commands and finishes its unpacking', async () => {
    const { here, there } = await create('local');
    const id = await here.start(lingering('~/pid'));
    await there.logs(id);
    const names = Array.from({ length: 600 }, (_, index) => String(index));
    const folder = (await here.sh('pwd')).trim();
    here.unpack(tarOf(Object.fromEntries(names.map((name) => [name, file(name)])))).catch(() => {});
    await expect.poll(() => readdirSync(folder), { interval: 1, timeout: 30_000 }).not.toEqual([]);
    await server.stop('SIGKILL');

    expect(await there.names()).toEqual(names.sort());
    expect(await there.ended(id)).toMatchObject({ state: 'failed' });
    expect(await isAlive(there, '~/pid')).toBe(false);
  });
});
