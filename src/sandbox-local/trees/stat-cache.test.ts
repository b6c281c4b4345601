import { mkdtempDisposableSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { EMPTY_FOLDER } from '../../store/trees/format.ts';
import { hasSettled, lookUpIn, recordOf, STAT_CACHE, StatCache } from './stat-cache.ts';

const folder = { dev: 1, ino: 2 };
const stamp = { ino: 3, size: 4, mode: 5, mtimeMs: 6.5, ctimeMs: 7.5 };
const hash = 'a'.repeat(64);
const record = recordOf(EMPTY_FOLDER, [
  { name: 'unsettled', hash: 'b'.repeat(64) },
  { name: 'file', hash, stamp },
]);

function savedCache() {
  const scratch = mkdtempDisposableSync(join(tmpdir(), 'stat-cache-'));
  const cache = new StatCache(scratch.path);
  cache.note(folder, record);
  cache.save('first');
  return scratch;
}

test.each([
  [5000.5, 5010, false],
  [5000.5, 5100, true],
  [4000, 5900, false],
  [4000, 6100, true],
])('a file changed at %d and read at %d has settled: %s', (ctimeMs, readFrom, expected) => {
  expect(hasSettled({ ctimeMs }, readFrom)).toBe(expected);
});

test('a file is known only under its name and its whole stamp', () => {
  using scratch = savedCache();
  const hashOf = lookUpIn(new StatCache(scratch.path).get(folder));
  expect([hashOf('file', stamp), hashOf('unsettled', stamp), hashOf('new', stamp)]).toEqual([
    hash,
    undefined,
    undefined,
  ]);
  for (const field of Object.keys(stamp)) expect(hashOf('file', { ...stamp, [field]: 9 })).toBeUndefined();
});

test('a cache with parts of two trees is within neither', () => {
  using scratch = savedCache();
  const cache = new StatCache(scratch.path);
  expect(cache.isWithin('first')).toBe(true);
  cache.note({ dev: 1, ino: 8 }, record);
  cache.add('second');
  const mixed = new StatCache(scratch.path);
  expect([mixed.isWithin('first'), mixed.isWithin('second')]).toEqual([false, false]);
  expect(mixed.get(folder)).toEqual(record);
});

test('a damaged cache is an empty one', () => {
  using scratch = savedCache();
  const path = join(scratch.path, STAT_CACHE);
  const zeroed = readFileSync(path, 'latin1').replace('aaaa', '\0\0\0\0');
  for (const damaged of [zeroed, '', '[["1 2 3 4 5","hash"]]']) {
    writeFileSync(path, damaged, 'latin1');
    expect(new StatCache(scratch.path).get(folder)).toBeUndefined();
  }
});
