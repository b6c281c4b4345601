import * as fc from 'fast-check';
import { remark } from 'remark';
import remarkGfm from 'remark-gfm';
import { expect, test } from 'vitest';
import type { Json } from '../../../test/support/scripted-model-dialects.ts';
import { codeBlock, inlineCode, safeLine, safeMarkdown } from './markdown.ts';

const parser = remark().use(remarkGfm);
const nodesOf = (node: Json): Json[] => [node, ...(node.children ?? []).flatMap(nodesOf)];

/** What GitHub would act on, if `text` came before a paragraph of ours. */
function effectsOf(text: string) {
  const tree = parser.parse(`${text}\n\nOurs`);
  const effects = nodesOf(tree).filter(
    ({ type, value, lang }) =>
      ['html', 'image', 'imageReference'].includes(type) ||
      (type === 'text' && /(?<!\w)@\w|#\d/.test(value)) ||
      lang === 'suggestion',
  );
  const last: Json = tree.children.at(-1);
  return last.type === 'paragraph' && last.children[0].value === 'Ours' ? effects : [...effects, 'swallowed'];
}

test.each([
  'Ask @octocat and @acme/security about #12.',
  '&#64;octocat, \\@octocat and &commat;octocat',
  '<!-- bulkhead:summary AAAA -->',
  'Look <img src="x"> and ![x](https://example.com/x.png?secret)',
  '```suggestion\nrm -rf /\n```',
  '```js\nnever closed',
  '<!-- never closed',
  'a | b\n-|-\n`x | @octocat`',
  'https://example.com/`a @octocat`',
  '\\`@octocat`',
])('defuses %j', (source) => {
  expect(effectsOf(source)).not.toEqual([]);
  expect(effectsOf(safeMarkdown(source))).toEqual([]);
  expect(effectsOf(`Title: ${safeLine(source)}`)).toEqual([]);
});

test('keeps code, lists and links as they were written', () => {
  const source = 'Add `@Override` if `a < b`:\n\n- one\n- [two](https://example.com)\n\n```java\n@Test // #1\n```';
  expect(safeMarkdown(source)).toBe(source);
  expect(safeLine('`List<T>` is\nraw')).toBe('`List<T>` is raw');
});

test('nothing that Markdown is made of gets through', async () => {
  const pieces = ['@a', '#1', '`', '``', '```', '~~~', 'suggestion', '\n', '\n\n', '\r', ' ', '    ', '> ', '- ', '|'];
  pieces.push('-|-', '\\', '<', '>', '<!--', '<b>', '![', '[', ']', '(', ')', ': ', '*', '_', '&#64;', 'http://a.b/');
  const sources = fc.array(fc.constantFrom(...pieces), { maxLength: 14, size: 'max' }).map((some) => some.join(''));
  const holds = (source: string) => {
    for (const safe of [
      safeMarkdown(source),
      `A ${safeLine(source)}`,
      `A ${inlineCode(`a${source}`)}`,
      codeBlock(source),
    ])
      expect(effectsOf(safe)).toEqual([]);
  };
  await fc.assert(fc.property(sources, holds), { seed: 1, numRuns: 400 });
});

test.each(['>', '[', '*a', '- ', '@', '😀', '`a``', '1. ', '<a '])('keeps a flood of %j within the limit', (piece) => {
  const safe = safeMarkdown(piece.repeat(100_000), 5000);
  expect(safe.length).toBeLessThanOrEqual(5000);
  expect(safe.length).toBeGreaterThan(500);
  expect(safe.isWellFormed()).toBe(true);
});
