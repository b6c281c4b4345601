import { expect, test } from 'vitest';
import { startOfMonth } from '../../src/platform/periods.ts';
import { eventually, TestServer, TestTenant, type Database } from '../support/server.ts';
import { BY_PROMPT, BY_REPLY, looks, requestsOf, tenantWith, totalOf, USUAL } from './support.ts';

export function monthTests(server: TestServer, database: Database) {
  const capped = (model: string, monthlyCostUsd: number) =>
    tenantWith(server, { model }, { limits: { monthlyCostUsd } });
  const raise = ({ id }, monthlyCostUsd) =>
    server.admin.call('updateTenant', { params: { tenant: id }, body: { limits: { monthlyCostUsd } } });

  test("a burst, on every replica, passes the month's cap by less than one call", async () => {
    await using cleanUp = new AsyncDisposableStack();
    const servers = [server];
    if (database === 'postgres')
      servers.push(cleanUp.adopt(await new TestServer().open({ env: server.env }), (second) => second.close()));

    for (const [model, cap] of [
      [BY_REPLY, 0.155],
      [BY_PROMPT, 0.4],
    ] as const) {
      const tenant = await capped(model, cap);
      const replicas = servers.map((replica) => new TestTenant(replica, tenant.id, tenant.token));
      const runs = await Promise.all(
        Array.from({ length: 40 }, (_, n) => replicas[n % replicas.length]!.chat().run(looks(30, { gapMs: 2 }))),
      );
      for (const { error } of runs)
        expect(error).toMatchObject({ type: 'budget_exceeded', meta: { scope: 'month', limit: cap } });
      const costs = requestsOf(tenant).map(({ served }) =>
        model === BY_REPLY ? 0.01 : (served!.input + served!.cached) / 1e5,
      );
      const { costUsd, turns } = await totalOf(tenant);
      expect(turns).toBe(costs.length);
      expect(costUsd).toBeCloseTo(
        costs.reduce((a, b) => a + b),
        9,
      );
      expect(costUsd).toBeGreaterThanOrEqual(cap);
      expect(costUsd).toBeLessThan(cap + Math.max(...costs));
    }
  }, 120_000);

  test('the month before does not count, and a conversation goes on once the cap is raised', async () => {
    const tenant = await capped(BY_REPLY, 0.02);
    const { usage } = server.installation.store.forTenant(tenant.id);
    await usage.add([{ at: startOfMonth(Date.now()) - 1, subject: {}, amounts: { cost_nano_usd: 5e9 } }]);
    const chat = tenant.chat();
    const { error, results } = await chat.run(looks(5));
    expect([error?.message, results.length]).toEqual(['The tenant has reached its monthlyCostUsd of $0.02.', 2]);
    expect(await usage.monthCostUsd()).toBe(0.02);
    await raise(tenant, 0.03);
    expect(await chat.run([{ text: 'again' }])).toMatchObject({ outcome: 'completed', text: 'again' });
  });

  test('calls run together far from the cap, and near it one waits until another gives its hold back', async () => {
    // A call can cost up to about $0.11.
    const tenant = await capped(USUAL, 0.3);
    const chats = [0, 1, 2, 3].map(() => tenant.chat());
    const receipts = [];
    for (const [n, chat] of chats.entries()) {
      receipts.push(await chat.send([{ text: chat.params.id, faults: n < 3 ? ['hang'] : [] }]));
      await eventually(() => requestsOf(tenant).length).toBe(Math.min(n + 1, 3));
    }
    const stopped = tenant.chat();
    const receipt = await stopped.send([]);
    await stopped.abort();
    expect((await stopped.settled(receipt)).outcome).toBe('aborted');
    expect([requestsOf(tenant).length, (await totalOf(tenant)).turns]).toEqual([3, 0]);

    await chats[0]!.abort();
    expect((await chats[3]!.settled(receipts[3])).outcome).toBe('completed');
    await Promise.all(chats.map((chat) => chat.abort()));
  });
}
