import { expect, onTestFinished, test } from 'vitest';
import { hashOf, MAX_BLOB_BYTES } from './blob-store.ts';
import { openSqlite } from './dialects.ts';
import { openStore } from './store.ts';

async function open() {
  const store = await openStore(openSqlite(':memory:'));
  onTestFinished(() => store.close());
  return store.forTenant('acme');
}

const named = (...contents: Buffer[]) => new Map(contents.map((bytes) => [hashOf(bytes), bytes]));

test.each([10, MAX_BLOB_BYTES])('a blob of %i bytes counts once, however often it is stored', async (size) => {
  const { blobs, totals } = await open();
  const [a, b, c] = ['a', 'b', 'c'].map((fill) => Buffer.alloc(size, fill));
  await blobs.put(named(a, b));
  await blobs.put(named(b, c));
  expect((await totals.read()).bytes).toBe(3 * size);
});

test('blobs that are read together are not cached, and one that is read alone is', async () => {
  const { blobs } = await open();
  const stored = named(Buffer.from('a'), Buffer.from('b'));
  await blobs.put(stored);
  const hashes = [...stored.keys()];
  const together = await blobs.get(hashes);
  expect(together).toEqual([...stored.values()]);
  const [alone] = await blobs.get([hashes[0]]);
  expect(alone).not.toBe(together[0]);
  expect((await blobs.get(hashes))[0]).toBe(alone);
});
