import { expect, test } from 'vitest';
import { e2b } from '../src/connectors/e2b/index.ts';
import { createRemoteConnector } from '../src/connectors/remote/connector.ts';
import { accountsOf } from '../src/testing/provider.ts';
import { bash, call } from './support/server.ts';
import { describeTogether, until, useRemoteServer, workspaceOn } from './support/vendors.ts';
import { ApiWorkspace } from './support/workspace.ts';

const gone = { type: 'sandbox_gone' };

describeTogether('over time', () => {
  const { server, vendors, tenant } = useRemoteServer({
    BULKHEAD_KEEP_ALIVE_EVERY_MS: '500',
    BULKHEAD_SWEEP_EVERY_MS: '1000',
    BULKHEAD_STRAY_GRACE_MS: '0',
  });
  const rowOf = async ({ id }, box) => (await server.installation.store.forTenant(id).workspaces.get(box.id))!;
  /** The first backup comes with the first keep-alive, and no other within these tests. */
  const backedUp = (owner, box) => until(async () => expect((await rowOf(owner, box)).captured).not.toBeNull());

  test("a sandbox's time is metered under the account that it is on", async () => {
    const acme = await tenant();
    for (const payer of ['operator', 'tenant']) {
      if (payer === 'tenant') await vendors.giveKeys(acme, 'e2b', acme.id);
      const box = await workspaceOn(acme, 'e2b', { labels: { expected: payer } });
      await box.sh('true');
      await acme.call('deleteWorkspace', { params: box.params });
      const { items } = await acme.call('getUsage', {
        query: { by: ['payer', 'provider'], label: [`expected=${payer}`] },
      });
      expect(items).toMatchObject([{ payer, provider: 'e2b' }]);
    }
  });

  test('a sandbox is kept alive and awake while it works, and left alone while it sleeps', async () => {
    const acme = await tenant();
    const { requests } = vendors.cloud('daytona');
    const keepAlives = () => requests.filter((operation) => operation === 'keep-alive').length;
    const box = await workspaceOn(acme, 'daytona', { idleMs: 1000 });
    const command = 'until [ -e go ]; do sleep 0.2; done';
    const { id } = await acme.call('startCommand', { params: box.params, body: { command } });
    const before = keepAlives();
    await until(() => expect(keepAlives()).toBeGreaterThan(before + 4));
    await box.sh('touch go');
    const ended = await acme.call('getCommand', { params: { ...box.params, command: id }, query: { waitMs: 30_000 } });
    expect(ended).toMatchObject({ state: 'exited' });

    await until(async () => expect(await box.info()).toMatchObject({ state: 'asleep' }));
    const asleep = keepAlives();
    const sweeps = () => requests.filter((operation) => operation === 'list').length;
    const swept = sweeps();
    await until(() => expect(sweeps()).toBeGreaterThan(swept + 1));
    expect(keepAlives()).toBe(asleep);
    expect(vendors.of(acme)).toMatchObject([{ awake: false }]);
  });

  test('a lost sandbox comes back from its last snapshot, and the model and the client each hear of it once', async () => {
    const acme = await tenant();
    const box = await workspaceOn(acme, 'e2b');
    await backedUp(acme, box);
    await acme.agent('guest', { sandbox: { workspace: box.id } });
    const chat = acme.chat('guest');
    const told = expect.stringMatching(/lost this workspace's sandbox.*files as they were at 20/);

    await chat.results([bash('touch saved')]);
    const { createdAt } = await box.snapshot();
    await box.sh('touch unsaved');
    await vendors.cloud('e2b').destroy(vendors.of(acme)[0]!);
    expect(await chat.results([bash('touch never'), bash('ls')])).toEqual([told, 'saved\n']);
    await expect(box.sh('touch never')).rejects.toMatchObject(gone);
    expect(await box.sh('ls')).toBe('saved\n');
    expect(await chat.results([bash('ls')])).toEqual(['saved\n']);
    const { lastLoss } = await box.info();
    expect(lastLoss!.filesFrom).toBeLessThanOrEqual(createdAt);

    // This time no call finds out: a keep-alive does.
    await vendors.cloud('e2b').destroy(vendors.of(acme)[0]!);
    await until(async () => expect((await box.info()).lastLoss!.at).toBeGreaterThan(lastLoss!.at));
    await expect(box.sh('ls')).rejects.toMatchObject(gone);
    expect(await box.sh('ls')).toBe('saved\n');
    expect(await chat.results([call('glob', { pattern: '*' }), bash('ls')])).toEqual([told, 'saved\n']);
    expect(await acme.chat('guest').results([bash('ls')])).toEqual(['saved\n']);
    expect(vendors.of(acme)).toHaveLength(1);
  });

  test('a sandbox that is lost under a command, or in its sleep, comes back too', async () => {
    const acme = await tenant();
    const box = await workspaceOn(acme, 'modal');
    const lose = () => vendors.cloud('modal').destroy(vendors.of(acme).at(-1)!);
    await box.sh('touch saved');
    await box.call('sleepWorkspace');
    await lose();
    await expect(box.sh('ls')).rejects.toMatchObject(gone);

    const command = box.sh('touch unsaved; sleep 1001').catch((error: unknown) => error);
    await until(async () => expect(await vendors.of(acme).at(-1)?.machine.processes()).toContain('sleep 1001'));
    await lose();
    expect(await command).toMatchObject(gone);
    expect(await box.sh('ls')).toBe('saved\n');
  });

  test("the sweep destroys this installation's strays, and nothing else", async () => {
    const [granted, paying] = [await tenant(), await tenant()];
    await vendors.giveKeys(paying, 'e2b', 'paying');
    const owned = await workspaceOn(granted, 'e2b');
    await until(async () => expect(await server.installation.store.installation.setting('swept_at')).toBeDefined());
    await server.admin.call('updateTenant', { params: { tenant: granted.id }, body: { operatorProviders: [] } });

    const { settings } = vendors;
    const credentials = (account: string) => vendors.emulators.e2b.credentials(account);
    const accounts = accountsOf({ [granted.id]: credentials('operator'), [paying.id]: credentials('paying') });
    for (const installation of ['another', server.installation.id]) {
      const connector = createRemoteConnector(e2b, { installation, settings, accounts });
      // The sweep may come before the create has finished.
      const creates = [granted, paying].map(({ id }) => connector.create({ tenant: id, workspaceId: installation }));
      await Promise.allSettled(creates);
      await connector.close();
    }
    const left = () =>
      [granted, paying].flatMap((one) => vendors.of(one)).map(({ tags }) => tags['bulkhead-workspace']);
    await until(() => expect(left()).toEqual([owned.id, 'another', 'another']));
    await until(() => expect(server.process.output.stderr.match(/Destroyed a stray/g)).toHaveLength(2));
  });
});

describeTogether('near a hard limit', () => {
  const { vendors, tenant } = useRemoteServer({ BULKHEAD_KEEP_ALIVE_EVERY_MS: '500' });

  test('commands are stopped and the files are saved', async () => {
    const acme = await tenant();
    const { plan, cloud } = vendors.emulators.e2b;
    const chat = acme.chat('e2b');
    const receipt = await chat.send([bash(`trap 'sleep 0.2; touch last' TERM; sleep 1001 & wait`)]);
    await until(async () => expect(await vendors.of(acme)[0]?.machine.processes()).toContain('sleep 1001'));
    const box = new ApiWorkspace(acme, (await acme.call('listWorkspaces', {})).items[0]!.id);
    await box.sh('touch saved');

    const { maxLifeMs } = plan;
    plan.maxLifeMs = 1000;
    expect((await chat.settled(receipt)).results).toEqual([expect.stringContaining('aborted')]);
    await until(async () => expect(await box.info()).toMatchObject({ state: 'asleep' }));
    plan.maxLifeMs = maxLifeMs;
    await cloud.destroy(vendors.of(acme)[0]!);
    await expect(box.sh('ls')).rejects.toMatchObject(gone);
    expect(await box.sh('ls')).toBe('last\nsaved\n');
  });
});

describeTogether('across a restart', () => {
  const { server, vendors, tenant } = useRemoteServer();

  test('an idle sandbox sleeps, and wakes with its files although Modal makes it anew', async () => {
    const acme = await tenant();
    const awake = () => vendors.of(acme).filter((sandbox) => sandbox.awake);
    const box = await workspaceOn(acme, 'modal', { idleMs: 1000 });
    const asleep = () => until(async () => expect(await box.info()).toMatchObject({ state: 'asleep' }));
    await box.sh('echo 1 >> log; echo home > ~/outside; sleep 1001 &');
    await asleep();
    expect(awake()).toEqual([]);

    await box.sh('echo 2 >> log');
    await server.crashAndRestart();
    await asleep();
    expect(awake()).toEqual([]);
    expect(await Promise.all([box.sh('cat log'), box.sh('cat ~/outside')])).toEqual(['1\n2\n', 'home\n']);
    expect(awake()).toHaveLength(1);
    expect(vendors.emulators.modal.state.runs.length).toBeGreaterThanOrEqual(3);
    expect((await box.info()).lastLoss).toBeUndefined();
    await box.call('deleteWorkspace');
    expect(vendors.of(acme)).toEqual([]);
  });
});
