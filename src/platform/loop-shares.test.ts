import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { LoopShares } from './loop-shares.ts';

function flood(shares: LoopShares, count: number) {
  const started: number[] = [];
  const all = Array.from({ length: count }, async (_, n) => (await shares.wait('request', 'loud'), started.push(n)));
  return { started, done: Promise.all(all) };
}

test("a loud tenant's work starts a few at a time and in order, and a quiet one's never waits", async () => {
  const shares = new LoopShares();
  expect(shares.wait('request', 'quiet')).toBeUndefined();
  const { started, done } = flood(shares, 400);
  await nextTurn();
  while (started.length < 200) {
    const before = started.length;
    await nextTurn();
    expect(started.length - before).toBeLessThanOrEqual(3);
  }
  expect(shares.wait('request', 'quiet')).toBeUndefined();
  await done;
  expect(started).toEqual(Array.from({ length: 400 }, (_, n) => n));
});

test('neither quiet tenants nor new connections starve a loud tenant', async () => {
  const shares = new LoopShares();
  const { started } = flood(shares, 160);
  for (let turn = 0; started.length < 160; turn++) {
    expect(shares.wait('request', `quiet ${turn}`)).toBeUndefined();
    shares.noteConnection();
    await nextTurn();
  }
});
