import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { afterAll, expect, test } from 'vitest';
import { Client } from '../../src/client/index.ts';
import { DAY_MS } from '../../src/protocol/durations.ts';
import { WebhookEvent } from '../../src/protocol/events.ts';
import { useDatabaseOf } from '../support/database.ts';
import { startEndpoints, type Endpoint } from '../support/endpoint.ts';
import { bash, describeDatabases, eventually, useServer, type TestTenant } from '../support/server.ts';
import { layoutOf } from '../support/workspace.ts';

const params = { webhook: 'hook' };
const [endpoints, unlisted] = await Promise.all([startEndpoints(), startEndpoints()]);
afterAll(() => [endpoints, unlisted].forEach((started) => started[Symbol.dispose]()));

async function listen(tenant: Client, events?, webhook = 'hook'): Promise<Endpoint> {
  const endpoint = endpoints.add();
  endpoint.secret = (
    await tenant.call('putWebhook', { params: { webhook }, body: { url: endpoint.url, events } })
  ).secret!;
  return endpoint;
}

const log = async (tenant: Client, query = {}) => (await tenant.call('listWebhookDeliveries', { params, query })).items;
const replay = (tenant: Client, body = {}) => tenant.call('replayWebhookDeliveries', { params, body });
const settle = (tenant: TestTenant) => tenant.chat().run([{ text: 'secret words' }]);

/** In the order of happening. Each has to fit the published schema, with nothing left over. */
const inOrder = (endpoint: Endpoint) =>
  endpoint
    .events()
    .map((event) => (expect(WebhookEvent.parse(event)).toEqual(event), event))
    .sort((a, b) => a.timestamp.localeCompare(b.timestamp) || a.type.localeCompare(b.type));
const heard = (endpoint: Endpoint) => eventually(() => inOrder(endpoint));

describeDatabases('a webhook', (database) => {
  const env = { BULKHEAD_ALLOW_PRIVATE_HOSTS: endpoints.host, BULKHEAD_SWEEP_EVERY_MS: '500' };
  const server = useServer({ database, env });
  const own = useDatabaseOf(server);

  test('hears of approvals, budgets and settlements, without their words and of no other tenant', async () => {
    const [tenant, other] = await Promise.all([server.tenant(), server.tenant()]);
    const [all, budgets] = [await listen(tenant), await listen(tenant, ['budget.reached'], 'budgets')];
    await settle(other);
    await tenant.agent('careful', { approvals: { bash: 'ask' } });
    const chat = tenant.chat('careful');
    const extras = { owner: 'alice', labels: { team: 'a' } };
    const { submissionId } = await chat.send([bash('echo secret words')], {
      ...extras,
      budget: { submission: { turns: 1 } },
    });
    const of = { agent: 'careful', conversationId: chat.params.id, submissionId, ...extras };
    await heard(all).toMatchObject([{ type: 'approval.requested', data: { ...of, tool: 'bash' } }]);
    await tenant.call('decideRequest', {
      params: { request: all.events()[0].data.requestId },
      body: { approved: true },
    });
    const reached = { type: 'budget.reached', data: { ...of, scope: 'submission', cap: 'turns', limit: 1 } };
    await heard(all).toMatchObject([
      { type: 'approval.requested' },
      reached,
      { type: 'submission.settled', data: { ...of, outcome: 'failed', error: { type: 'budget_exceeded' } } },
    ]);
    await heard(budgets).toMatchObject([reached]);
    for (const { headers, body } of all.received) {
      expect(headers['webhook-id']).toBe(JSON.parse(body).id);
      expect(body).not.toContain('secret words');
    }
    await eventually(() => log(tenant, { state: 'delivered' })).toHaveLength(3);
  });

  test('hears of the end of a review', async () => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant, ['review.finished']);
    const { id } = await tenant.call('createReview', { body: { git: { url: unlisted.add().url, head: 'main' } } });
    await heard(endpoint).toMatchObject([
      { data: { reviewId: id, outcome: 'failed', error: { type: 'address_refused' } } },
    ]);
  });

  test("hears of each change of a workspace's state, with its reason", async () => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant, ['workspace.changed']);
    const changesOf = (id: string) =>
      eventually(() =>
        inOrder(endpoint).flatMap(({ data }) => (data.workspaceId === id ? `${data.state}: ${data.reason}` : [])),
      );
    const create = async (body: object) => (await tenant.call('createWorkspace', { body })).id;
    const use = (workspace: string) => tenant.call('exec', { params: { workspace }, body: { command: 'true' } });
    const [local, idle, brief] = [
      await create({ provider: 'local' }),
      await create({ provider: 'local', idleMs: 1 }),
      await create({ ttlMs: 1 }),
    ];
    await use(idle);

    const params = { workspace: local };
    await use(local);
    await tenant.call('sleepWorkspace', { params });
    await tenant.call('sleepWorkspace', { params });
    await use(local);
    await use(local);
    const snapshot = (await tenant.call('createSnapshot', { params, body: {} })).id;
    const { instance } = (await server.installation.store.forTenant(tenant.id).workspaces.get(local))!;
    rmSync(join(server.localRoot, instance!), { recursive: true });
    await expect(use(local)).rejects.toMatchObject({ type: 'sandbox_gone' });
    await expect(use(local)).rejects.toMatchObject({ type: 'sandbox_gone' });
    await tenant.call('restoreWorkspace', { params, body: { snapshot } });
    await tenant.call('deleteWorkspace', { params });
    await changesOf(local).toEqual([
      'ready: used',
      'asleep: requested',
      'ready: used',
      'lost: sandbox_lost',
      'asleep: restored',
      'ready: used',
      'deleted: requested',
    ]);

    const chat = tenant.chat();
    await chat.run([bash('echo > file')]);
    const { workspaceId } = await chat.info();
    await tenant.call('deleteConversation', { params: chat.params });
    await changesOf(workspaceId!).toEqual(['deleted: conversation_deleted']);
    await changesOf(brief).toEqual(['deleted: expired']);
    await changesOf(idle).toEqual(['ready: used', 'asleep: idle']);
  });

  test('is tried again with the same id, no sooner than the endpoint asks, and can be replayed', async () => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant);
    endpoint.answerWith(400);
    await settle(tenant);
    await eventually(() => endpoint.received.length).toBe(1);
    endpoint.answerWith(503, { 'retry-after': '7200' });
    await eventually(() => log(tenant)).toMatchObject([
      { state: 'pending', attempts: [{ status: 400 }, { status: 503 }] },
    ]);
    const [{ id, attempts, nextAttemptAt }] = await log(tenant);
    expect(attempts[1]!.at - attempts[0]!.at).toBeGreaterThanOrEqual(5000);
    expect(nextAttemptAt! - attempts[1]!.at).toBeGreaterThanOrEqual(7_200_000);
    expect(JSON.stringify(attempts)).not.toContain('private');
    expect((await tenant.call('getWebhook', { params })).failingSince).toBeLessThanOrEqual(attempts[0]!.at);

    endpoint.answerWith(200);
    expect(await replay(tenant, { since: Date.now() + 1000 })).toEqual({ replayed: 0 });
    expect(await replay(tenant)).toEqual({ replayed: 1 });
    await eventually(() => log(tenant)).toMatchObject([{ state: 'delivered', nextAttemptAt: null }]);
    expect((await tenant.call('getWebhook', { params })).failingSince).toBeNull();
    expect([await replay(tenant), await replay(tenant, { id })]).toEqual([{ replayed: 0 }, { replayed: 1 }]);
    await eventually(() => endpoint.events().map((event) => event.id)).toEqual([id, id, id, id]);
    await expect(replay(tenant, { id: 'evt_0' })).rejects.toMatchObject({ type: 'delivery_not_found' });
  });

  test("that hangs delays none of its tenant's others, and its deletion ends its attempts", async () => {
    const tenant = await server.tenant();
    const [dead, alive] = [await listen(tenant), await listen(tenant, undefined, 'alive')];
    let open = 0;
    dead.answer = (response) => (open++, response.on('close', () => open--));
    await Promise.all(Array.from({ length: 12 }, () => settle(tenant)));
    await eventually(() => [alive.received.length, open]).toEqual([12, 8]);
    await tenant.call('deleteWebhook', { params });
    await eventually(() => open).toBe(0);
    await listen(tenant);
    expect(await log(tenant)).toEqual([]);
  });

  test.for(['gone', 'failing'])('is disabled as %s, and loses no event from before or since', async (reason) => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant);
    endpoint.answerWith(reason === 'gone' ? 410 : 500);
    if (reason === 'failing') {
      const failing = sql`failures = 49, failing_since = ${Date.now() - 3 * DAY_MS - 60_000}`;
      await sql`update webhooks set ${failing} where tenant = ${tenant.id}`.execute(own.db);
    }
    await settle(tenant);
    await eventually(() => log(tenant)).toMatchObject([{ state: 'failed' }]);
    expect(await tenant.call('getWebhook', { params })).toMatchObject({ disabled: reason });
    const audit = await tenant.call('listAudit', { query: { action: 'webhook.disable' } });
    expect(audit.items).toMatchObject([{ actor: { system: 'webhooks' }, details: { reason } }]);
    await settle(tenant);
    expect(await log(tenant)).toMatchObject([{ state: 'failed', attempts: [] }, { state: 'failed' }]);
    await expect(replay(tenant)).rejects.toMatchObject({ type: 'webhook_disabled' });
    // Once it is switched off on purpose, nothing more is logged.
    await tenant.call('disableWebhook', { params });
    await settle(tenant);

    endpoint.answerWith(200);
    await tenant.call('enableWebhook', { params });
    expect(await replay(tenant)).toEqual({ replayed: 2 });
    await eventually(() => log(tenant)).toMatchObject([{ state: 'delivered' }, { state: 'delivered' }]);
    expect(endpoint.received).toHaveLength(3);
  });

  test('signs with the old secret too, until the grace ends', async () => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant);
    const rotate = async (graceMs?: number) =>
      (await tenant.call('rotateWebhookSecret', { params, body: { graceMs } })).secret;
    const accepted = async (secrets: string[]) => {
      endpoint.received.length = 0;
      expect(await tenant.call('testWebhook', { params })).toMatchObject({ delivered: true });
      const verdicts = await Promise.allSettled(secrets.map(async (secret) => endpoint.events(secret)));
      return verdicts.map(({ status }) => status === 'fulfilled');
    };
    const secrets = [endpoint.secret, await rotate(), await rotate()];
    expect(await accepted(secrets)).toEqual([true, true, true]);
    secrets.push(await rotate(1));
    await eventually(() => accepted(secrets)).toEqual([false, false, false, true]);
    const again = await tenant.call('putWebhook', { params, body: { url: endpoint.url } });
    const shown = [again, await tenant.call('listWebhooks', {}), await tenant.call('listAudit', {})];
    expect(JSON.stringify(shown)).not.toContain('whsec_');
  });

  test('is exported without its secret, as are schedules', async () => {
    const tenant = await server.tenant();
    const { url } = await listen(tenant);
    const body = { cron: '@yearly', agent: 'coder', message: 'Hello' };
    await tenant.call('putSchedule', { params: { schedule: 'job' }, body });
    const { id } = await tenant.call('runSchedule', { params: { schedule: 'job' } });
    const archive = await server.admin.open('exportTenant', { params: { tenant: tenant.id } });
    const layout = layoutOf(Buffer.from(await archive.arrayBuffer()));
    const read = (path: string) => JSON.parse(layout[path].bytes.toString());
    expect(read('schedules/job.json')).toMatchObject({ ...body, firings: [{ id }] });
    expect(read('webhooks/000001.jsonl')).toEqual({ ...(await tenant.call('getWebhook', { params })), url });
  });

  test('gives a token no event that it could not read', async () => {
    const tenant = await server.tenant();
    const scopes = ['webhooks:write', 'webhooks:read', 'reviews:read'] as const;
    const narrow = new Client({ url: server.url, token: await server.mint({ tenant: tenant.id, scopes }) });
    await expect(listen(narrow)).rejects.toThrow('conversations:read');
    await listen(tenant);
    await settle(tenant);
    await eventually(() => log(tenant)).toMatchObject([{ state: 'delivered', event: { type: 'submission.settled' } }]);
    const [seen] = await log(narrow);
    expect(seen).not.toHaveProperty('event');
    await expect(narrow.call('enableWebhook', { params })).rejects.toThrow('conversations:read');
    const diverted = await listen(narrow, ['review.finished']);
    await replay(narrow, { id: seen!.id });
    await eventually(() => log(tenant)).toMatchObject([{ state: 'failed' }]);
    expect(diverted.received).toEqual([]);
  });

  test('is refused a bad URL, and a tenant gets no more than 20', async () => {
    const tenant = await server.tenant();
    for (const [url, message] of [
      [unlisted.add().url, 'not a public address'],
      [`ftp://${endpoints.host}`, 'http or https'],
      ['nonsense', 'http or https'],
      [`http://user:password@${endpoints.host}`, 'user name'],
    ])
      await expect(tenant.call('putWebhook', { params, body: { url: url! } })).rejects.toThrow(message);
    const made = await Promise.allSettled(Array.from({ length: 22 }, (_, n) => listen(tenant, undefined, `w${n}`)));
    expect(made.flatMap((one) => (one.status === 'rejected' ? one.reason.type : []))).toEqual(
      Array(2).fill('limit_exceeded'),
    );
  });

  test('an event and what it reports are one commit, and a crash during its delivery does not lose it', async () => {
    const tenant = await server.tenant();
    const endpoint = await listen(tenant);
    endpoint.answer = () => {};
    await settle(tenant);
    await server.stop('SIGKILL');
    const { rows } = await sql`select state from jobs where tenant = ${tenant.id}`.execute(own.db);
    expect(rows).toEqual([{ state: 'pending' }]);
    endpoint.answerWith(200);
    await server.start();
    await eventually(() => log(tenant)).toMatchObject([{ state: 'delivered' }]);
    expect(new Set(endpoint.events().map(({ id }) => id)).size).toBe(1);
  });

  if (database === 'sqlite')
    test('its secret outlasts a rotation of the master key', async () => {
      const tenant = await server.tenant();
      const endpoint = await listen(tenant);
      expect(await server.admin.call('rotateMasterKey', {})).toMatchObject({ unreadable: 0 });
      await server.crashAndRestart();
      await tenant.call('testWebhook', { params });
      expect(endpoint.events()).toMatchObject([{ type: 'webhook.test', data: params }]);
    });
});
