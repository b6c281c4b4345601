import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { memorySource } from '../../test/support/memory-source.ts';
import { maskClipped, maskText } from './masking.ts';
import { grep } from './search/grep.ts';
import { withEnvironment } from './with-environment.ts';

/** Runs a command that writes `chunks`, and returns what its caller is given. */
async function output(secrets, chunks, end = 'exited') {
  const seen = [];
  const sandbox = {
    async exec({ onOutput }) {
      for (const [stream, bytes] of chunks) onOutput(stream, Buffer.from(bytes));
      return { end };
    },
  };
  await withEnvironment(sandbox, {}, secrets).exec({ onOutput: (stream, bytes) => seen.push([stream, bytes]) });
  return seen;
}
const asText = (seen) => seen.map(([stream, bytes]) => `${stream} ${bytes}`);

test.each([
  ['a s3cret, s3cret', ['s3cret'], 'a ***, ***'],
  ['-abcdef-', ['abcd', 'cdef'], '-***-'],
  ['-abcdef-abc', ['abc', 'abcdef'], '-***-***'],
  ['key=token;', ['token\n'], 'key=***;'],
  ['a.c abc $&', ['a.c', '$&', ''], '*** abc ***'],
])('masks %j', (text, secrets, expected) => {
  expect(maskText(text, secrets)).toBe(expected);
});

test('holds back only what could start a secret, for each stream apart, until the end', async () => {
  const chunks = [
    ['stdout', 'one sec'],
    ['stderr', 'two'],
    ['stdout', 'ret se'],
  ];
  expect(asText(await output(['secret'], chunks))).toEqual(['stdout one ', 'stderr two', 'stdout *** ', 'stdout se']);
});

test.each([
  ['exited', 'a s3cret-val', 'a s3cret-val'],
  ['timeout', 'a s3cret-val', 'a ***'],
  ['aborted', 'a s3c', 'a s3c'],
])('when a command has %s after %j, that shows as %j', async (end, written, shown) => {
  const seen = await output(['s3cret-value'], [['stdout', written]], end);
  expect(seen.map(([, bytes]) => String(bytes)).join('')).toBe(shown);
});

test('the lines of a key are masked one by one, whatever ends them', () => {
  const lines = ['-----BEGIN KEY-----', 'A'.repeat(20), 'B'.repeat(20), '-----END KEY-----'];
  const shown = lines.map((line, at) => `key:${at}:${line}\r\n`).join('');
  expect(maskText(shown, [lines.join('\n')])).toBe(shown.replace(/A{20}|B{20}/g, '***'));
});

test('a search shows no part of a secret, wherever it clips the line', async () => {
  const secret = fc.string({
    unit: fc.constantFrom(...'ABCDEFGH'.split('')),
    minLength: 8,
    maxLength: 900,
    size: 'max',
  });
  const gap = fc.integer({ min: 0, max: 600 }).map((length) => 'x'.repeat(length));
  await fc.assert(
    fc.asyncProperty(secret, gap, gap, gap, fc.boolean(), async (secret, a, b, c, within) => {
      const files = memorySource({ f: `${a}${secret}${b}hit${c}${secret}\n` });
      const pattern = within ? secret.slice(secret.length >> 1).slice(0, 8) : 'hit';
      const query = { pattern, path: '', literal: true, ignoreCase: false, context: 0, limit: 1, maxLineLength: 500 };
      const [{ text }] = (await grep(files, query)).items;
      const shown = maskClipped(`f:1:${text}\n`, [secret]);
      expect(shown).not.toMatch(/[A-H]{4}/);
      expect(shown.replace(/[A-H*]/g, '')).toBe(`f:1:${text}\n`.replace(/[A-H]/g, ''));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('leaves bytes that are not text as they are', async () => {
  const bytes = Buffer.from([0xff, 0, 0xc3]);
  expect(await output(['secret'], [['stdout', bytes]])).toEqual([['stdout', bytes]]);
});

test('every occurrence is masked and nothing else is, wherever the chunks are cut', async () => {
  const unit = fc.constantFrom('a', 'b', 'é');
  const secrets = fc.array(fc.string({ unit, minLength: 1, maxLength: 5 }), { minLength: 1, maxLength: 3 });
  const text = fc.string({ unit, maxLength: 40, size: 'max' });
  await fc.assert(
    fc.asyncProperty(text, secrets, fc.integer({ min: 1, max: 7 }), async (text, secrets, size) => {
      let expected = '';
      for (let at = 0, hiddenTo = 0; at < text.length; at++) {
        const longest = Math.max(...secrets.map((secret) => (text.startsWith(secret, at) ? secret.length : 0)));
        if (at >= hiddenTo) expected += longest ? '***' : text[at];
        hiddenTo = Math.max(hiddenTo, at + longest);
      }
      const bytes = Buffer.from(text);
      const chunks = [];
      for (let at = 0; at < bytes.length; at += size) chunks.push(['stdout', bytes.subarray(at, at + size)]);
      expect(String(Buffer.concat((await output(secrets, chunks)).map(([, piece]) => piece)))).toBe(expected);
      expect(maskText(text, secrets)).toBe(expected);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("gives commands the variables, and a request's own win", async () => {
  const sandbox = withEnvironment({ exec: async (request) => request.env }, { A: 'given', B: 'given' }, []);
  expect(await sandbox.exec({ env: { B: 'own' } })).toEqual({ A: 'given', B: 'own' });
});

test.each(['stat', 'list', 'readFile', 'writeFile', 'remove', 'glob', 'grep', 'stop', 'draft'])(
  'forwards %s to a class instance',
  (method) => {
    class Instance {
      #name = 'inner';
      [method](first) {
        return [this.#name, first];
      }
    }
    expect(withEnvironment(new Instance(), {}, ['secret'])[method]('argument')).toEqual(['inner', 'argument']);
  },
);

test('has no draft when the sandbox has none', () => {
  expect(withEnvironment({ root: '/workspace' }, {}, [])).not.toHaveProperty('draft');
});
