// No tenant's jobs grow without limit.
import { sql } from 'kysely';
import { expect, test, vi } from 'vitest';
import { POST_JOB } from '../../src/control-plane/triggers/channels/parts.ts';
import { deliveryJob, MAX_UNDELIVERED } from '../../src/control-plane/triggers/webhooks/delivery.ts';
import { createLogger } from '../../src/platform/logger.ts';
import { MAX_KEPT, MAX_WAITING, MIN_KEEP_MS, Outbox } from '../../src/runtime/outbox/outbox.ts';
import { DELIVERY_JOB, deliveryKind } from '../../src/store/events.ts';
import { Audit } from '../../src/tenants/audit.ts';
import { useChannels } from '../support/channels.ts';
import { useDatabaseOf } from '../support/database.ts';
import { fillJobs, FIRST } from '../support/jobs.ts';
import { describeDatabases, eventually } from '../support/server.ts';

const logger = createLogger('silent');

describeDatabases("a tenant's jobs", (database) => {
  const { server, services, open } = useChannels({ database });
  const own = useDatabaseOf(server);

  /** For each state, how many there are and the number of the oldest. */
  async function kept(tenant: string, kind: string) {
    const { rows } = await sql<{ state: string; count: number; key: string }>`
      select state, count(*) as count, min(key) as key from jobs where tenant = ${tenant} and kind = ${kind}
      group by state`.execute(own.db);
    return Object.fromEntries(rows.map(({ state, count, key }) => [state, [Number(count), +key.slice(4) - FIRST]]));
  }

  function newOutbox() {
    const { store } = server.installation;
    const outbox = new Outbox({ store, runner: 'pruner', logger });
    outbox.define('plain', { run: async () => {} });
    outbox.define(DELIVERY_JOB, deliveryJob({ store, audit: new Audit(store, logger) } as never));
    return outbox;
  }

  /** As the server does once a minute. */
  const prune = (outbox = newOutbox()) => outbox.prune(new AbortController().signal);

  test('of those that have ended, the newest and the recent are kept, and all that wait', async () => {
    const [{ id }, busy] = await Promise.all([server.tenant(), server.tenant()]);
    await fillJobs(own.db, id, 'plain', { state: 'done', count: MAX_KEPT + 1500 });
    await fillJobs(own.db, id, 'plain', { state: 'pending', count: 2, from: 20_000 });
    await fillJobs(own.db, busy.id, 'plain', {
      state: 'done',
      count: MAX_KEPT + 5,
      endedAt: Date.now() - MIN_KEEP_MS / 2,
    });
    await prune();
    expect(await kept(id, 'plain')).toEqual({ done: [MAX_KEPT, 1500], pending: [2, 20_000] });
    expect(await kept(busy.id, 'plain')).toEqual({ done: [MAX_KEPT + 5, 0] });
  });

  test('a later pass finds a queue that has grown since, and one whose jobs have only aged', async () => {
    const [grown, aged, outbox] = [await server.tenant(), await server.tenant(), newOutbox()];
    await fillJobs(own.db, grown.id, 'plain', { state: 'done', count: MAX_KEPT });
    await fillJobs(own.db, aged.id, 'plain', {
      state: 'done',
      count: MAX_KEPT + 5,
      endedAt: Date.now() - MIN_KEEP_MS / 2,
    });
    await prune(outbox);
    await fillJobs(own.db, grown.id, 'plain', { state: 'done', count: 3, from: MAX_KEPT, endedAt: Date.now() - 10 });
    await prune(outbox);
    expect(await kept(grown.id, 'plain')).toEqual({ done: [MAX_KEPT, 3] });
    expect(await kept(aged.id, 'plain')).toEqual({ done: [MAX_KEPT + 5, 0] });

    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 0.75 * MIN_KEEP_MS });
    await prune(outbox).finally(() => vi.useRealTimers());
    expect(await kept(aged.id, 'plain')).toEqual({ done: [MAX_KEPT, 5] });
  });

  test("a webhook's log drops an undelivered event only beyond its cap, and says so", async () => {
    const tenant = await server.tenant();
    await tenant.call('putWebhook', { params: { webhook: 'hook' }, body: { url: services.webhook.url } });
    const kind = deliveryKind((await server.installation.store.forTenant(tenant.id).webhooks.get('hook'))!.uid);
    const drops = async () => (await tenant.call('listAudit', { query: { action: 'webhook.drop' } })).items;
    await fillJobs(own.db, tenant.id, kind, { state: 'failed', count: 3 });
    await fillJobs(own.db, tenant.id, kind, { state: 'pending', count: MAX_UNDELIVERED - 3, from: 3 });
    await fillJobs(own.db, tenant.id, kind, {
      state: 'done',
      count: MAX_KEPT + 7,
      from: 100_000,
      endedAt: Date.now() - 60_000,
    });
    await prune();
    const done = [MAX_KEPT, 100_007];
    expect(await kept(tenant.id, kind)).toEqual({ failed: [3, 0], pending: [MAX_UNDELIVERED - 3, 3], done });
    expect(await drops()).toEqual([]);

    await fillJobs(own.db, tenant.id, kind, { state: 'pending', count: 5, from: 200_000 });
    await prune();
    expect(await kept(tenant.id, kind)).toEqual({ pending: [MAX_UNDELIVERED, 5], done });
    // The server's own pass may have come first.
    await eventually(drops).toContainEqual(
      expect.objectContaining({
        target: 'hook',
        details: expect.objectContaining({ count: 5, through: `evt_${FIRST + 4}` }),
      }),
    );
  });

  test("a channel's events are refused while too many posts wait", async () => {
    const [channel, other] = [await open(services.webhook), await open(services.webhook)];
    const speech = { thread: 'full', text: 'stop' };
    await fillJobs(own.db, channel.tenant.id, POST_JOB, { state: 'pending', count: MAX_WAITING });
    expect(await channel.say(speech)).toMatchObject({ status: 429, error: { type: 'limit_exceeded' } });
    expect(await other.say(speech)).toMatchObject({ outcome: 'accepted' });
    await sql`delete from jobs where tenant = ${channel.tenant.id} and key = ${`evt_${FIRST}`}`.execute(own.db);
    expect(await channel.say(speech)).toMatchObject({ outcome: 'accepted' });
  });

  test("so is a channel's test, but only one that is to post", async () => {
    const { tenant, params } = await open(services.slack);
    await fillJobs(own.db, tenant.id, POST_JOB, { state: 'pending', count: MAX_WAITING });
    const tried = (body: { to?: string }) => tenant.call('testChannel', { params, body });
    await expect(tried({ to: '#general' })).rejects.toMatchObject({ type: 'limit_exceeded' });
    expect(await tried({})).toHaveProperty('submissionId');
  });
});
