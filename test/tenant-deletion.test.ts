import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { afterAll, expect, test } from 'vitest';
import { newConversation } from '../src/runtime/conversations/admission.ts';
import { createLocalConnector } from '../src/sandbox-local/connector.ts';
import { canEmulate } from './emulators/shared/machine.ts';
import { rowsOf, useDatabaseOf } from './support/database.ts';
import { startGitServer } from './support/git-server.ts';
import { bash, describeDatabases, eventually, TestTenant, useServer } from './support/server.ts';
import { useVendors } from './support/vendors.ts';
import { ApiWorkspace, isAlive, lingering, refusalOf } from './support/workspace.ts';

const git = await startGitServer();
afterAll(() => git.close());
const repository = git.create('app');
repository.commit({ 'README.md': 'Hello' });
const vendors = useVendors();

describeDatabases('deleting a tenant', (kind) => {
  const server = useServer(() => ({
    database: kind,
    env: { ...vendors.env, BULKHEAD_ALLOW_PRIVATE_HOSTS: git.host, BULKHEAD_SWEEP_EVERY_MS: '1000' },
  }));
  const database = useDatabaseOf(server);
  const run = (statement: string) => sql.raw(statement).execute(database.db);
  const remove = ({ id }: { id: string }, query = {}) =>
    server.admin.call('deleteTenant', { params: { tenant: id }, query });
  const read = ({ id }: { id: string }) => server.admin.call('getTenant', { params: { tenant: id } });
  const onDisk = () =>
    [server.localRoot, join(server.localRoot, '.bulkhead'), join(server.dataDir, 'git')].flatMap((folder) =>
      readdirSync(folder).filter((name) => !name.startsWith('spare-')),
    );

  /** With a sandbox on an account of its own, so that only its own keys can destroy that. */
  async function populated() {
    const tenant = await server.tenant({ providers: ['virtual', 'local', 'e2b'] });
    await vendors.giveKeys(tenant, 'e2b', tenant.id);
    const attachments = [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }];
    await tenant.chat().run([bash('echo kept > notes.txt'), { text: 'Done' }], { attachments, labels: { team: 'a' } });
    const [virtual, local, remote] = await Promise.all(
      ['virtual', 'local', 'e2b'].map((provider) =>
        ApiWorkspace.create(tenant, { provider, git: { url: repository.url } }),
      ),
    );
    await virtual!.snapshot();
    await local!.logs(await local!.start(lingering()));
    return { tenant, virtual: virtual!, local: local!, remote: remote! };
  }

  /** A made-up row in each of its tables that has none, so that tables which come later are tried too. */
  async function fillOtherTables(tenant: string) {
    const rows = await rowsOf(database, tenant);
    for (const { name, columns } of await database.db.introspection.getTables()) {
      if (rows[name]?.length !== 0) continue;
      const values = columns.map(({ name, dataType }) => [
        name,
        /int/i.test(dataType) ? Date.now() + 1e9 : /text/i.test(dataType) ? '{}' : Buffer.alloc(1),
      ]);
      await database.db
        .insertInto(name as never)
        .values({ ...Object.fromEntries(values), tenant })
        .execute();
    }
  }

  async function expectNothingOf({ id }: { id: string }) {
    expect(Object.entries(await rowsOf(database, id)).filter(([, rows]) => rows.length > 0)).toEqual([]);
    expect(vendors.of({ id })).toEqual([]);
  }

  test.runIf(canEmulate)(
    'leaves no row, blob, folder, process or sandbox, through two SIGKILLs, and spares its neighbour',
    async () => {
      const neighbour = await populated();
      const neighboursFolders = onDisk();
      const { tenant, local } = await populated();
      await local.sh('sleep 600 > /dev/null 2>&1 & echo $! > left');
      const pids = [await local.read('pid'), await local.read('left')].map(Number);
      await tenant.chat().send([{ faults: ['hang', 'hang', 'hang'] }]);
      await fillOtherTables(tenant.id);
      expect(onDisk()).toHaveLength(neighboursFolders.length + 3);
      const lasting = async () => {
        const { agents, secrets, conversations, log, messages, attachments, blobs, snapshots, audit } = await rowsOf(
          database,
          neighbour.tenant.id,
        );
        return { agents, secrets, conversations, log, messages, attachments, blobs, snapshots, audit };
      };
      const neighboursRows = await lasting();

      // The first kill comes while a sandbox is being destroyed, and the second when some tables are empty.
      const cloud = vendors.cloud('e2b');
      cloud.inject('hang', 'destroy');
      const asked = cloud.requests.length;
      const stall = "begin raise exception 'stalled'; end";
      if (kind === 'postgres') await run(`create function stall() returns trigger language plpgsql as $$ ${stall} $$`);
      const action = kind === 'postgres' ? 'execute function stall()' : "begin select raise(abort, 'stalled'); end";
      await run(`create trigger stall before delete on blobs for each row ${action}`);
      expect(await remove(tenant, { waitMs: 0 })).toEqual({ id: tenant.id, deleted: false });
      expect(await refusalOf(tenant.call('listAgents', {}))).toBe('unauthorized');
      await eventually(() => cloud.requests.slice(asked)).toContain('destroy');
      await server.crashAndRestart();
      await eventually(async () => (await read(tenant)).problem).toBeDefined();
      expect(vendors.of(tenant)).toEqual([]);
      expect((await rowsOf(database, tenant.id)).blobs).not.toEqual([]);
      await server.stop('SIGKILL');
      await run(`drop trigger stall ${kind === 'postgres' ? 'on blobs' : ''}`);
      await server.start();
      await eventually(() => refusalOf(read(tenant))).toBe('tenant_not_found');

      await expectNothingOf(tenant);
      expect(onDisk()).toEqual(neighboursFolders);
      for (const pid of pids)
        expect(await neighbour.local.write('other', String(pid)).then(() => isAlive(neighbour.local, 'other'))).toBe(
          false,
        );
      expect(await lasting()).toEqual(neighboursRows);
      for (const workspace of [neighbour.virtual, neighbour.local, neighbour.remote])
        expect(await workspace.read('README.md')).toBe('Hello');
      const { items } = await server.admin.call('listAdminAudit', { query: { tenant: tenant.id } });
      expect(items.map(({ action }) => action)).toEqual(['tenant.delete', 'tenant.create']);
      expect(await remove(neighbour.tenant)).toMatchObject({ deleted: true });
      await expectNothingOf(neighbour.tenant);
    },
    120_000,
  );

  test('takes no row from work in flight, and a new tenant of that id inherits nothing', async () => {
    const tenant = await server.tenant({ providers: ['virtual'] });
    const { id } = tenant;
    const workspace = await ApiWorkspace.create(tenant);
    await workspace.sh('echo old > file');
    const upload = workspace.upload('files/late');
    await upload.send('begun');
    await workspace.info();
    expect(await remove(tenant)).toEqual({ id, deleted: true });
    await expect(upload.reply).rejects.toThrow('socket hang up');

    // As a server would that was frozen all the while.
    const { store } = server.installation;
    const key = { tenant: id, agent: 'coder', id: 'late' };
    const lateWrites = [
      () => store.forTenant(id).agents.put('late', {} as never),
      () => store.forTenant(id).blobs.put(new Map([['0'.repeat(64), Buffer.from('late')]])),
      () => store.commits.write(key, (change) => ((change.conversation = newConversation(key)), change.append([]))),
    ];
    for (const write of lateWrites) await expect(write()).rejects.toThrow('has been deleted');
    await expectNothingOf(tenant);

    await server.admin.call('createTenant', { body: { id } });
    const heir = new TestTenant(server, id, await server.mint({ tenant: id }));
    expect(await refusalOf(tenant.call('listAgents', {}))).toBe('unauthorized');
    expect((await heir.call('listAudit', {})).items).toMatchObject([{ action: 'tenant.create' }]);
    expect((await heir.call('getUsage', {})).items).toEqual([]);
    expect(await (await ApiWorkspace.create(heir)).sh('echo new > file; cat file')).toBe('new\n');
  });

  test.runIf(canEmulate)(
    'waits, and says why, while a sandbox cannot be destroyed, unless told to abandon it',
    async () => {
      const tenant = await server.tenant({ providers: ['e2b'] });
      await vendors.giveKeys(tenant, 'e2b', tenant.id);
      await ApiWorkspace.create(tenant, { provider: 'e2b' });
      await tenant.call('deleteSecret', { params: { secret: 'E2B_API_KEY' } });
      expect(await remove(tenant)).toMatchObject({ deleted: false, problem: expect.stringContaining('E2B_API_KEY') });
      expect(await refusalOf(server.admin.call('resumeTenant', { params: { tenant: tenant.id } }))).toBe(
        'tenant_deleting',
      );
      expect(await remove(tenant, { abandonSandboxes: true })).toMatchObject({ deleted: true });
      expect(vendors.of(tenant)).toHaveLength(1);
    },
  );

  test('sweeps away a sandbox that turns up afterwards, and does not take it for a sign of a restore', async () => {
    const tenant = await server.tenant({ providers: [] });
    await remove(tenant);
    const local = createLocalConnector({ root: server.localRoot, installation: server.installation.id });
    const folder = await local.create({ tenant: tenant.id, workspaceId: 'ws_late' }).finally(() => local.close());
    await eventually(() => readdirSync(server.localRoot)).not.toContain(folder);
    expect(await server.admin.call('listStrays', {})).toMatchObject({ held: false });
  });

  if (kind === 'sqlite')
    test('does not bring the default tenant back', async () => {
      await remove({ id: 'default' });
      // As under `npm start`, which prints a token for it.
      server.env.npm_lifecycle_event = 'start';
      await server.crashAndRestart();
      expect(await refusalOf(read({ id: 'default' }))).toBe('tenant_not_found');
    });
});
