import { afterEach, expect, test, vi } from 'vitest';
import { hashOf } from './blob-store.ts';
import { HashCache } from './hash-cache.ts';

const [used, unused] = [hashOf(Buffer.from('used')), hashOf(Buffer.from('unused'))];
const MINUTE = 60_000;

afterEach(() => vi.useRealTimers());

test("forgetting a tenant drops its values, and no other's", () => {
  const cache = new HashCache(10, () => 1);
  const tenants = ['acme', 'big-acme', 'acme-2'];
  for (const tenant of tenants) cache.set(tenant, used, {});
  cache.forget(new Set(['acme']));
  expect(tenants.filter((tenant) => cache.get(tenant, used))).toEqual(['big-acme', 'acme-2']);
});

test('gives back what goes unused without being asked, and then keeps no timer', () => {
  vi.useFakeTimers();
  vi.advanceTimersByTime(1);
  const cache = new HashCache(10, () => 1);
  for (const hash of [used, unused]) cache.set('acme', hash, { hash });
  for (let minute = 0; minute < 5; minute++) {
    vi.advanceTimersByTime(MINUTE);
    expect(cache.get('acme', used)).toEqual({ hash: used });
  }
  expect(cache.size).toBe(1);
  vi.advanceTimersByTime(5 * MINUTE);
  expect([cache.size, vi.getTimerCount()]).toEqual([0, 0]);
});
