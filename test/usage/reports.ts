import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { HOUR_MS } from '../../src/protocol/durations.ts';
import { cli } from '../support/cli.ts';
import type { TestServer, TestTenant } from '../support/server.ts';
import { totalOf, usageOf } from './support.ts';

const START = Date.UTC(2026, 0, 30);
const WHOLE = { from: '2026-01-01', to: '2026-03-01' };
const PERIOD_LENGTHS = { hour: 13, day: 10, month: 7 };

export function reportTests(server: TestServer) {
  const record = ({ id }: TestTenant, uses) => server.installation.store.forTenant(id).usage.add(uses);
  const costing = (cost_nano_usd: number, subject = {}, at = START) => ({
    at,
    subject,
    amounts: { turns: 1, cost_nano_usd },
  });

  test('any grouping and filter gives the exact sums, over more rows than one statement reads', async () => {
    const tenant = await server.tenant();
    const uses = Array.from({ length: 11_000 }, (_, n) => ({
      at: START + (n % 97) * HOUR_MS + n,
      agent: `a${n % 3}`,
      owner: n % 5 ? `u${n % 7}` : null,
      labels: { 'pr.id/n': String(n % 149), ...(n % 2 && { team: `"t"\\${n % 4}` }) },
      cost: 100_000_001 + n,
    }));
    await record(
      tenant,
      uses.map(({ at, agent, owner, labels, cost }) =>
        costing(cost, { agent, owner, labels: JSON.stringify(labels) }, at),
      ),
    );

    const maybe = (...values) => fc.constantFrom(undefined, undefined, ...values);
    const queries = fc.record({
      bucket: maybe('hour', 'day', 'month'),
      by: fc.shuffledSubarray(['agent', 'owner', 'label:team', 'label:pr.id/n'], { maxLength: 2 }),
      agent: maybe('a1'),
      owner: maybe('u3'),
      team: maybe('"t"\\1'),
      hours: fc.constantFrom([0, 200], [30, 61]),
    });
    for (const { hours, team, ...query } of await fc.sample(queries, { seed: 7, numRuns: 20 })) {
      const [from, to] = hours.map((hour) => START + hour * HOUR_MS) as [number, number];
      const groupOf = (at, item) =>
        JSON.stringify([
          query.bucket && new Date(at).toISOString().slice(0, PERIOD_LENGTHS[query.bucket]),
          ...query.by.map((name) => (name.startsWith('label:') ? item.labels[name.slice(6)] : item[name])),
        ]);
      const chosen = uses.filter(
        (use) =>
          use.at >= from &&
          use.at < to &&
          (query.agent ?? use.agent) === use.agent &&
          (query.owner ?? use.owner) === use.owner &&
          (!team || team === use.labels.team),
      );
      const groups = [...Map.groupBy(chosen, (use) => groupOf(use.at, use))];
      const expected = groups.map(([group, all]) => [group, all.reduce((sum, { cost }) => sum + cost, 0) / 1e9]);
      const { items, total } = await usageOf(tenant, { ...query, from, to, label: team ? [`team=${team}`] : [] });
      expect(items).toHaveLength(expected.length);
      expect(Object.fromEntries(items.map((item) => [groupOf(item.start, item), item.costUsd]))).toEqual(
        Object.fromEntries(expected),
      );
      expect(total.turns).toBe(chosen.length);
    }
  });

  test('times are widened to whole hours, and default to this month', async () => {
    const tenant = await server.tenant();
    await record(tenant, [costing(1e8), costing(2e8, {}, START + HOUR_MS), costing(4e8, {}, Date.now())]);
    const report = await usageOf(tenant, { from: '2026-01-30T02:30:00+02:00', to: START + HOUR_MS + 1 });
    expect(report).toMatchObject({ from: START, to: START + 2 * HOUR_MS, total: { costUsd: 0.3 } });
    expect((await totalOf(tenant)).costUsd).toBe(0.4);
    expect((await totalOf(tenant, { to: '2026-02-01' })).costUsd).toBe(0.3);
  });

  test.each([
    [{ from: 'yesterday' }, /from: must be/],
    [{ from: '20260130' }, /from: must be milliseconds/],
    [{ to: START / 1000 }, /to: must be milliseconds/],
    [{ from: '2026-02-30' }, /from: must be/],
    [{ from: '2026-02-02', to: '2026-02-01' }, /from is after to/],
    [{ by: ['labels'] }, /must be agent, model/],
    [{ by: ['label:a"b'] }, /must be agent, model/],
    [{ bucket: 'week' }, /bucket/],
  ])('refuses %o', async (query, message) => {
    await expect(usageOf(await server.tenant(), query)).rejects.toThrow(message);
  });

  test('CSV holds no formula, and no exponent', async () => {
    const tenant = await server.tenant();
    const owners = ['+1', '-1', '=HYPERLINK("x","y")', '@a', 'a,b', 'a;b;=1+1;'];
    await record(
      tenant,
      owners.map((owner) => costing(30, { owner })),
    );
    const response = await tenant.open('getUsage', {
      query: { ...WHOLE, bucket: 'day', by: ['owner'], format: 'csv' },
    });
    expect(response.headers.get('content-type')).toBe('text/csv; charset=utf-8');
    const [head, ...rows] = (await response.text()).trimEnd().split('\r\n');
    expect(head).toMatch(/^"start","owner","turns","inputTokens",/);
    const cells = [`"'+1"`, `"'-1"`, `"'=HYPERLINK(""x"",""y"")"`, `"'@a"`, '"a,b"', `"a;b;'=1+1;"`];
    expect(rows).toEqual(cells.map((cell) => `"2026-01-30T00:00:00Z",${cell},1,0,0,0,0,0.000000030,0,0`));
  });

  test('an admin sees each tenant, and bulkhead usage prints a table, JSON or CSV', async () => {
    const [one, other] = [await server.tenant(), await server.tenant()];
    await record(one, [costing(15e8, { agent: 'billed' }), costing(1e9, { agent: 'else' })]);
    await record(other, [costing(2e9, { agent: 'billed' })]);
    const admin = await server.mint({ admin: true });
    const usage = (token, ...args) =>
      cli(['usage', '--url', server.url, '--token', token, '--from', WHOLE.from, '--to', WHOLE.to, ...args]);
    const [table, json, csv, refused] = await Promise.all([
      usage(one.token, '--by', 'agent'),
      usage(admin, '--all-tenants', '--agent', 'billed', '--json'),
      usage(admin, '--tenant', other.id, '--csv'),
      usage(one.token, '--tenant', other.id),
    ]);
    expect(table.stdout).toMatch(/\nAGENT +TURNS .*\nbilled +1 .*\$1\.5000.*\nelse .*\nTOTAL +2 .*\$2\.5000/);
    const costs = Object.fromEntries(JSON.parse(json.stdout).items.map(({ tenant, costUsd }) => [tenant, costUsd]));
    expect(costs).toEqual({ [one.id]: 1.5, [other.id]: 2 });
    expect(csv.stdout.split('\r\n')[1]).toBe(`"${other.id}",1,0,0,0,0,2,0,0`);
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('admin token') });
  });
}
