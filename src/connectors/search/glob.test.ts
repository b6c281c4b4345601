import * as fc from 'fast-check';
import { minimatch } from 'minimatch';
import { expect, test } from 'vitest';
import { memorySource } from '../../../test/support/memory-source.ts';
import { glob } from './glob.ts';

const sourceOf = (paths) => memorySource(Object.fromEntries(paths.map((path) => [path, ''])));
const tree = [
  'src/b.tsx',
  'src/deep/c.ts',
  'src/a.ts',
  'src.ts',
  '.env',
  '#notes',
  '.github/w/ci.yml',
  '.git/config',
  'app/(shop)/[id]/page.js',
  'node_modules/x/index.ts',
  'node_modules/x/node_modules/y/index.ts',
];
const find = async (pattern, path = '') => (await glob(sourceOf(tree), { pattern, path, limit: 100 })).items;

test.each([
  ['*.ts', '', ['src/a.ts', 'src/deep/c.ts', 'src.ts']],
  ['./*.ts', '', ['src.ts']],
  ['src/*.{ts,tsx}', '', ['src/a.ts', 'src/b.tsx']],
  ['src/**', '', ['src/a.ts', 'src/b.tsx', 'src/deep/c.ts']],
  ['deep/*', 'src', ['src/deep/c.ts']],
  ['{*.yml,src/a.ts}', '', ['.github/w/ci.yml', 'src/a.ts']],
  ['*env', '', ['.env']],
  ['#*', '', ['#notes']],
  ['*.TS', '', []],
  ['*/', '', ['.github/', 'app/', 'src/']],
  ['**/deep/', '', ['src/deep/']],
  ['app/(shop)/[id]/*', '', ['app/(shop)/[id]/page.js']],
  ['config', '', []],
  ['.git/*', '', ['.git/config']],
  ['*', '.git', ['.git/config']],
  ['node_modules/**/*.ts', '', ['node_modules/x/index.ts']],
  ['*.ts', 'node_modules', ['node_modules/x/index.ts']],
  ['**/node_modules/y/*', '', ['node_modules/x/node_modules/y/index.ts']],
])('%s from "%s"', async (pattern, path, expected) => {
  expect(await find(pattern, path)).toEqual(expected);
});

test('says whether the limit left paths out', async () => {
  const query = { pattern: 'src/**', path: '' };
  expect(await glob(sourceOf(tree), { ...query, limit: 2 })).toEqual({ items: ['src/a.ts', 'src/b.tsx'], more: true });
  expect((await glob(sourceOf(tree), { ...query, limit: 3 })).more).toBe(false);
});

test('lists only the folders that can hold a match', async () => {
  const source = sourceOf(tree);
  await glob(source, { pattern: 'src/*.ts', path: '', limit: 100 });
  expect(source.listed).toEqual(['', 'src']);
});

test('must start from a folder', async () => {
  await expect(find('*', 'src.ts')).rejects.toMatchObject({ type: 'not_a_folder' });
  await expect(find('*', 'gone')).rejects.toMatchObject({ type: 'file_not_found' });
});

test.each([
  '',
  '/etc/*',
  '../*',
  '{a,..}/b',
  '!*.ts',
  '*.@(ts|js)',
  '{1..999999999}',
  '{a,b}'.repeat(99),
  'a'.repeat(1025),
])('refuses pattern %#', async (pattern) => {
  await expect(find(pattern)).rejects.toMatchObject({ type: 'invalid_pattern' });
});

test('patterns that would make a backtracking matcher run for years finish', async () => {
  const source = sourceOf([`${'a/'.repeat(200)}${'a'.repeat(255)}`]);
  for (const pattern of [`${'*a'.repeat(100)}*b*`, `${'**/a/'.repeat(100)}b`]) {
    expect((await glob(source, { pattern, path: '', limit: 1 })).items).toEqual([]);
  }
});

test('a big walk lets other work run, and so can be aborted', async () => {
  const source = sourceOf(Array.from({ length: 100_000 }, (_, n) => `file${n}`));
  const controller = new AbortController();
  setImmediate(() => controller.abort(new Error('enough')));
  await expect(glob(source, { pattern: '*x*y*', path: '', limit: 1 }, controller.signal)).rejects.toThrow('enough');
});

test('matching name by name agrees with matching whole paths', async () => {
  const joined = (parts, maxLength) =>
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength }).map((p) => p.join('/'));
  const paths = fc.uniqueArray(joined(['a', 'b', '.c', 'ab'], 4).map((path) => `${path}.x`));
  const patterns = joined(['a', 'b', '*', '**', '?', 'a*', '{a,.c}', '*.x', '[ab].x'], 4);
  await fc.assert(
    fc.asyncProperty(paths, patterns, async (paths, pattern) => {
      const { items } = await glob(sourceOf(paths), { pattern, path: '', limit: 100 });
      const expected = paths.filter((path) => minimatch(path, pattern, { dot: true, matchBase: true }));
      expect(items.toSorted()).toEqual(expected.toSorted());
    }),
    { seed: 1, numRuns: 500 },
  );
});
