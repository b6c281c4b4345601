import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyText, WriteQueue } from './write-queue.ts';

const write = (tenant: string, id: number, serial = 0) => ({ key: { tenant, agent: 'a', id: String(id) }, serial });

test("a tenant's only write is in the next group, whatever another has queued", () => {
  const queue = new WriteQueue();
  for (let id = 0; id < 1000; id++) queue.push(write('loud', id));
  queue.push(write('quiet', 0));
  expect(queue.take(4).map(({ key }) => key.tenant)).toEqual(['loud', 'quiet', 'loud', 'loud']);
});

test('every write comes out once, in the order of its conversation, and never beside another of that', async () => {
  const writes = fc.array(fc.tuple(fc.constantFrom('x', 'y', 'z'), fc.nat(3)), { maxLength: 40 });
  const byKey = (all) => Object.groupBy(all, ({ key }) => keyText(key));
  const property = fc.property(writes, fc.integer({ min: 1, max: 6 }), (given, limit) => {
    const queue = new WriteQueue();
    const pushed = given.map(([tenant, id], serial) => write(tenant, id, serial));
    for (const one of pushed) queue.push(one);
    const taken = [];
    while (!queue.isEmpty) {
      const expected = Math.min(limit, Object.keys(byKey(queue.all())).length);
      const group = queue.take(limit);
      expect([group.length, Object.keys(byKey(group)).length]).toEqual([expected, expected]);
      taken.push(...group);
    }
    expect(byKey(taken)).toEqual(byKey(pushed));
  });
  await fc.assert(property, { seed: 1 });
});
