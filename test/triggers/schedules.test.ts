import { expect, test } from 'vitest';
import { Client } from '../../src/client/index.ts';
import { useDatabaseOf } from '../support/database.ts';
import { script } from '../support/scripted-model.ts';
import { describeDatabases, eventually, useServer, type TestTenant } from '../support/server.ts';
import { gatedWorkflow } from '../support/sockets.ts';

const params = { schedule: 'job' };
const YEAR = new Date().getUTCFullYear();
/** Half a year away, so that it is never due by itself during a test. */
const MONTH = (new Date().getUTCMonth() + 6) % 12;
const YEARLY = `0 0 1 ${MONTH + 1} *`;
const NEXT = Date.UTC(Date.UTC(YEAR, MONTH) > Date.now() ? YEAR : YEAR + 1, MONTH);
const yearsBefore = (years: number) => Date.UTC(new Date(NEXT).getUTCFullYear() - years, MONTH);
const HANG = script([{ faults: Array(9).fill('hang') }]);

const put = (tenant: Client, more: object = {}) =>
  tenant.call('putSchedule', { params, body: { cron: YEARLY, agent: 'coder', message: 'Hello', ...more } });
const runNow = (tenant: Client) => tenant.call('runSchedule', { params });
const firings = async (tenant: Client) => (await tenant.call('listFirings', { params })).items;
const states = (tenant: Client) => eventually(async () => (await firings(tenant)).map(({ state }) => state));

const rewind = ({ server, id }: TestTenant, change: object) =>
  server.installation.store.forTenant(id).schedules.save('job', (row) => ({ ...row!, ...change }));

describeDatabases('a schedule', (database) => {
  const server = useServer(() => ({ database, env: gatedWorkflow(server) }));
  const own = useDatabaseOf(server);

  test('sends its message at a single time, once, and shows what came of it', async () => {
    const tenant = await server.tenant();
    const at = Date.now() + 4000;
    const single = { cron: undefined, at, owner: 'alice', labels: { team: 'a' } };
    expect(await put(tenant, single)).toMatchObject({ state: 'active', nextAt: at, nextTimes: [at] });
    await states(tenant).toEqual(['completed']);
    const [{ dueAt, sentAt, conversationId }] = await firings(tenant);
    expect([dueAt, sentAt! >= at]).toEqual([at, true]);
    const chat = tenant.chat('coder', conversationId);
    expect(await chat.info()).toMatchObject({ owner: 'alice', labels: { team: 'a', schedule: 'job' } });
    expect((await chat.history()).messages[0]!.parts).toMatchObject([{ text: 'Hello' }]);
    // As a deployment would, long after.
    expect(await put(tenant, single)).toMatchObject({ state: 'finished', nextTimes: [] });
    await tenant.call('deleteConversation', { params: chat.params });
    await states(tenant).toEqual(['deleted']);
  });

  test('begins a new conversation each time, or continues one, or runs a workflow', async () => {
    const tenant = await server.tenant({ programs: ['*'] });
    for (const conversation of [undefined, undefined, 'same', 'same']) {
      await put(tenant, { conversation, overlap: 'allow' });
      await runNow(tenant);
      await eventually(async () => (await firings(tenant))[0]!.state).toBe('completed');
    }
    const { items } = await tenant.call('listConversations', {});
    expect(items.map(({ messageCount }) => messageCount)).toEqual([4, 2, 2]);
    await put(tenant, { agent: undefined, message: undefined, workflow: 'gated', input: 'Hello' });
    await runNow(tenant);
    await eventually(async () => (await firings(tenant))[0]).toMatchObject({
      state: 'completed',
      agent: 'workflow:gated',
    });
    const run = await tenant.call('getRun', { params: { run: (await firings(tenant))[0]!.conversationId! } });
    expect(run.labels).toEqual({ schedule: 'job' });
  });

  test.for([
    ['latest', 'completed'],
    ['skip', 'missed'],
  ])('with missed: %s, after an outage', async ([missed, state]) => {
    const tenant = await server.tenant();
    await put(tenant, { missed });
    await rewind(tenant, { next_at: yearsBefore(4) });
    await eventually(() => firings(tenant)).toMatchObject([
      { dueAt: yearsBefore(1), state },
      { dueAt: yearsBefore(4), state: 'missed' },
    ]);
    expect((await tenant.call('getSchedule', { params })).nextAt).toBe(NEXT);
  });

  test('skips what would overlap, however often, unless that is allowed', async () => {
    const tenant = await server.tenant();
    await put(tenant, { message: HANG, conversation: 'one' });
    await runNow(tenant);
    await states(tenant).toEqual(['running']);
    await rewind(tenant, { next_at: yearsBefore(1) });
    await states(tenant).toEqual(['skipped', 'running']);
    for (let n = 0; n < 105; n++) expect((await runNow(tenant)).state).toBe('skipped');
    const kept = await Array.fromAsync(tenant.items('listFirings', { params, query: { limit: 60 } }));
    expect(kept.map(({ state }) => state)).toEqual([...Array(100).fill('skipped'), 'running']);

    await put(tenant, { conversation: 'one', overlap: 'allow' });
    await runNow(tenant);
    await eventually(() => tenant.chat('coder', 'one').info()).toMatchObject({ pendingSubmissions: 2 });
    await tenant.chat('coder', 'one').abort();
    await eventually(async () => (await firings(tenant))[0]!.state).toBe('aborted');
    await put(tenant);
    expect((await runNow(tenant)).state).toBe('pending');
  });

  test('is skipped and pruned by its own past, among others that are due with it', async () => {
    const [busy, free] = await Promise.all([server.tenant(), server.tenant()]);
    await put(busy, { message: HANG });
    await put(free);
    for (const tenant of [busy, free]) await runNow(tenant);
    await states(busy).toEqual(['running']);
    await states(free).toEqual(['completed']);
    await runNow(free);
    await states(free).toEqual(['completed', 'completed']);
    const both = own.db.updateTable('schedules').where('tenant', 'in', [busy.id, free.id]);
    await both.set({ next_at: yearsBefore(1), firings: 200 }).execute();
    await states(busy).toEqual(['skipped', 'running']);
    await eventually(() => firings(free)).toMatchObject([{ manual: false, state: 'completed' }, { manual: true }]);
  });

  test('stays paused when it is put again, drops the times of a pause, and keeps a time that is due', async () => {
    const tenant = await server.tenant();
    expect((await put(tenant)).nextTimes).toEqual([0, -1, -2, -3, -4].map(yearsBefore));
    expect(await tenant.call('pauseSchedule', { params })).toMatchObject({ state: 'paused', nextAt: null });
    expect(await put(tenant)).toMatchObject({ state: 'paused' });
    expect(await tenant.call('resumeSchedule', { params })).toMatchObject({ state: 'active', nextAt: NEXT });
    await rewind(tenant, { next_at: yearsBefore(1) });
    await put(tenant, { message: 'Changed' });
    await tenant.call('resumeSchedule', { params });
    await states(tenant).toEqual(['completed']);
    await tenant.call('deleteSchedule', { params });
    await put(tenant);
    expect(await firings(tenant)).toEqual([]);
  });

  test('does not come back to a due time from before the clock was set back', async () => {
    const tenant = await server.tenant();
    await put(tenant, { cron: '0 * * * *', paused: true });
    const fired = (Math.floor(Date.now() / 3_600_000) + 3) * 3_600_000;
    await rewind(tenant, { last_due_at: fired });
    expect((await tenant.call('resumeSchedule', { params })).nextAt).toBe(fired + 3_600_000);
  });

  test('records that its agent is gone, and works again once it is back', async () => {
    const tenant = await server.tenant();
    await expect(put(tenant, { agent: 'nobody' })).rejects.toMatchObject({ type: 'agent_not_found' });
    await put(tenant);
    await tenant.call('deleteAgent', { params: { name: 'coder' } });
    await runNow(tenant);
    await eventually(() => firings(tenant)).toMatchObject([{ state: 'refused', error: { type: 'agent_not_found' } }]);
    await tenant.agent('coder');
    await runNow(tenant);
    await states(tenant).toEqual(['completed', 'refused']);
  });

  test("waits for room in its tenant's queue", async () => {
    const tenant = await server.tenant({ limits: { concurrentRuns: 1, queuedSubmissions: 0 } });
    const busy = tenant.chat();
    await busy.send([{ faults: ['hang'] }]);
    await put(tenant);
    const { id } = await runNow(tenant);
    const { jobs } = server.installation.store.forTenant(tenant.id);
    await eventually(async () => (await jobs.get('schedule', id))!.failures).toBeGreaterThan(0);
    await states(tenant).toEqual(['pending']);
    await busy.abort();
    await states(tenant).toEqual(['completed']);
  });

  test('rests while its tenant is suspended, and one that cannot be read holds up no other', async () => {
    const [tenant, broken, witness] = await Promise.all([server.tenant(), server.tenant(), server.tenant()]);
    for (const each of [tenant, broken, witness]) await put(each);
    await server.admin.call('suspendTenant', { params: { tenant: tenant.id } });
    await rewind(tenant, { next_at: yearsBefore(1) });
    await rewind(broken, { next_at: 0, definition: JSON.stringify({ cron: YEARLY, timeZone: 'Mars/Olympus' }) });
    await rewind(witness, { next_at: yearsBefore(1) });
    await states(witness).toEqual(['completed']);
    await states(broken).toEqual(['missed']);
    expect(await server.installation.store.forTenant(tenant.id).schedules.get('job')).toMatchObject({
      firings: 0,
      held: 1,
    });
    await server.admin.call('resumeTenant', { params: { tenant: tenant.id } });
    await states(tenant).toEqual(['completed']);
  });

  test('gives a token no right that it lacks', async () => {
    const tenant = await server.tenant();
    const only = async (...scopes) =>
      new Client({ url: server.url, token: await server.mint({ tenant: tenant.id, scopes }) });
    const [keeper, sender] = [
      await only('schedules:write', 'schedules:read'),
      await only('schedules:write', 'conversations:write'),
    ];
    const lacks = (scope: string) => ({ type: 'forbidden', message: expect.stringContaining(scope) });
    const sandbox = { workspace: (await tenant.call('createWorkspace', { body: {} })).id };
    await expect(put(keeper)).rejects.toMatchObject(lacks('conversations:write'));
    await expect(put(sender, { sandbox })).rejects.toMatchObject(lacks('workspaces:write'));
    await put(tenant, { sandbox, budget: { submission: { turns: 0 } } });
    expect(await keeper.call('pauseSchedule', { params })).not.toHaveProperty('message');
    for (const operation of ['resumeSchedule', 'runSchedule'] as const) {
      await expect(keeper.call(operation, { params })).rejects.toMatchObject(lacks('conversations:write'));
      await expect(sender.call(operation, { params })).rejects.toMatchObject(lacks('workspaces:write'));
    }
    await runNow(tenant);
    await eventually(() => firings(tenant)).toMatchObject([{ state: 'failed', error: { type: 'budget_exceeded' } }]);
    expect((await firings(keeper))[0]).not.toHaveProperty('error');
  });

  test('is refused if it makes no sense', async () => {
    const tenant = await server.tenant();
    for (const [change, message] of [
      [{ at: NEXT }, 'either cron or at'],
      [{ cron: '* * * * * *' }, 'cron pattern is not valid'],
      [{ timeZone: 'Paris' }, 'not a time zone'],
      [{ message: undefined }, 'takes a message'],
      [{ agent: undefined, workflow: 'gated' }, 'takes input'],
      [{ message: 'x'.repeat(70_000) }, /large|most/],
    ] as const)
      await expect(put(tenant, change)).rejects.toThrow(message);
    expect((await tenant.call('listSchedules', {})).items).toEqual([]);
  });
});
