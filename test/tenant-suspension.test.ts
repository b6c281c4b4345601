import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { canEmulate } from './emulators/shared/machine.ts';
import { startCli } from './support/cli.ts';
import { bash, describeDatabases, eventually, TestTenant, useServer } from './support/server.ts';
import { TestSocket } from './support/sockets.ts';
import { useVendors } from './support/vendors.ts';
import { ApiWorkspace, isAlive, layoutOf, lingering, refusalOf, workspaceOf } from './support/workspace.ts';

const vendors = useVendors();

describeDatabases('suspending a tenant', (database) => {
  const server = useServer(() => ({ database, env: vendors.env }));
  const suspend = (tenant: string) => server.admin.call('suspendTenant', { params: { tenant } });
  const resume = (tenant: string) => server.admin.call('resumeTenant', { params: { tenant } });

  /** On Postgres, the tenant works through another server than the admin. */
  async function elsewhere({ id, token }: TestTenant) {
    if (database === 'sqlite') return new TestTenant(server, id, token);
    const { child, output, result } = startCli(['serve', '--port', '0', '--data-dir', join(server.folder, 'other')], {
      env: server.env,
    });
    onTestFinished(async () => {
      child.kill();
      await result;
    });
    await once(child.stdout, 'data');
    return new TestTenant({ url: /listening on (\S+)/.exec(output.stdout)![1] } as never, id, token);
  }

  test('refuses its tokens and stops all its work on every server, and resuming loses nothing', async () => {
    const [tenant, neighbour] = [await elsewhere(await server.tenant()), await server.tenant()];
    const bystander = await ApiWorkspace.create(neighbour, { provider: 'local' });
    await bystander.logs(await bystander.start(lingering()));

    const chat = tenant.chat('host');
    const receipts = [await chat.send([bash(lingering())]), await chat.send([{ text: 'Never asked' }])];
    await eventually(async () => (await workspaceOf(chat)).read('pid')).toMatch(/\d/);
    const socket = await TestSocket.open(`${tenant.server.url}${chat.path}/socket`, tenant.token);
    const workspace = await ApiWorkspace.create(tenant, { provider: 'local' });
    await workspace.sh('sleep 600 > /dev/null 2>&1 & echo $! > left');
    const command = await workspace.start(lingering());
    const foreground = refusalOf(workspace.exec(lingering('foreground')));
    await eventually(() => workspace.names()).toEqual(['foreground', 'left', 'pid']);
    const pids = await Promise.all([
      workspaceOf(chat).then((own) => own.read('pid')),
      ...['foreground', 'left', 'pid'].map((name) => workspace.read(name)),
    ]);

    expect(await suspend(tenant.id)).toMatchObject({ state: 'suspended' });
    for (const pid of pids)
      expect(await bystander.write('other', pid).then(() => isAlive(bystander, 'other'))).toBe(false);
    expect(await isAlive(bystander)).toBe(true);
    expect(await foreground).toBe('tenant_suspended');
    expect((await socket.closed).code).toBe(4403);
    await expect(tenant.call('listAgents', {})).rejects.toThrow(`The tenant "${tenant.id}" is suspended.`);

    expect(await resume(tenant.id)).toMatchObject({ state: 'active' });
    await eventually(() => workspace.state()).toBe('asleep');
    for (const receipt of receipts) expect(await chat.settled(receipt)).toMatchObject({ outcome: 'aborted', text: '' });
    expect(await workspace.command(command)).toMatchObject({ state: 'killed' });
    await eventually(() => workspace.names()).toHaveLength(3);
    expect(await chat.run([{ text: 'Back' }])).toMatchObject({ outcome: 'completed' });
  });

  test.runIf(canEmulate)("puts a vendor's sandbox to sleep, where an export leaves it", async () => {
    const tenant = await server.tenant({ providers: ['e2b'], operatorProviders: ['e2b'] });
    const workspace = await ApiWorkspace.create(tenant, { provider: 'e2b' });
    await workspace.write('file', 'kept');
    await suspend(tenant.id);
    expect(vendors.of(tenant)).toMatchObject([{ awake: false }]);
    const archive = await server.admin.open('exportTenant', { params: { tenant: tenant.id } });
    const layout = layoutOf(Buffer.from(await archive.arrayBuffer()));
    expect(layout[`workspaces/${workspace.id}/files/file`].bytes.toString()).toBe('kept');
    expect(vendors.of(tenant)).toMatchObject([{ awake: false }]);
  });

  test('keeps its jobs waiting until it is resumed', async () => {
    const { id } = await server.tenant({ providers: [] });
    const { store } = server.installation;
    await store.forTenant(id).jobs.add({ kind: 'unknown', key: 'one', payload: null });
    await suspend(id);
    expect(await store.outbox.queuesWithWork([id])).toEqual([]);
    await resume(id);
    expect(await store.outbox.queuesWithWork([id])).toHaveLength(1);
  });
});
