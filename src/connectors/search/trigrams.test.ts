import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { LinePattern } from './line-pattern.ts';
import { sketchOf } from './trigrams.ts';

const mayMatch = (content, query) => new LinePattern(query).mayMatchSketch(sketchOf(Buffer.from(content))!);
const text = fc.string({ unit: fc.constantFrom(...'abKkSs\u212a\u017féÉß😀 _@`[{'.split(/(?:)/u)), maxLength: 40 });

test('a sketch never rules out a file that matches', async () => {
  const otherCase = { k: '\u212a', s: '\u017f', '\u212a': 'K', '\u017f': 's', é: 'É', a: 'A', b: 'B' };
  await fc.assert(
    fc.property(text, text, text, (before, pattern, after) => {
      expect(mayMatch(before + pattern + after, { pattern, literal: true })).toBe(true);
      const recased = pattern.replace(/./gu, (letter) => otherCase[letter] ?? letter);
      expect(mayMatch(before + recased + after, { pattern, literal: true, ignoreCase: true })).toBe(true);
    }),
    { seed: 7, numRuns: 500 },
  );
});

test('a sketch rules out a file without the words, and a binary one', () => {
  const source = 'export const retry = queue(batch);\n'.repeat(50);
  expect(mayMatch(source, { pattern: 'FIXME\\(\\d+\\)|TODO' })).toBe(false);
  expect(mayMatch(source, { pattern: 'FIXME|QUEUE', ignoreCase: true })).toBe(true);
  expect(mayMatch(source, { pattern: 'fixme', ignoreCase: true })).toBe(false);
  expect(mayMatch(source, { pattern: '\\d' })).toBe(true);
  expect(mayMatch('queue\0', { pattern: 'queue' })).toBe(false);
});

test('UTF-16 has no sketch, since its bytes are not its text', () => {
  expect(sketchOf(Buffer.from('\ufeffqueue', 'utf16le'))).toBeUndefined();
});
