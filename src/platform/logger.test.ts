import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createLogger } from './logger.ts';

function logged(isTTY: boolean, fields: object, message: string, secrets: string[] = []) {
  let text = '';
  createLogger('info', { secrets, output: { isTTY, write: (line) => (text += line) } }).error(fields, message);
  return text;
}

test('a terminal gets a line of text, and under it the error with its causes', () => {
  const err = new Error('Outer', { cause: new Error('Inner') });
  const [first, ...rest] = logged(true, { tenant: 'acme', tool: 'two words', err }, 'A tool failed').split('\n');
  expect(first).toMatch(/^\d\d:\d\d:\d\d ERROR A tool failed tenant=acme tool="two words"$/);
  expect(rest).toEqual(expect.arrayContaining(['    Error: Outer', '    Caused by:', '    Error: Inner']));
});

test('no text drives a terminal or passes for a record, and JSON still holds it whole', async () => {
  const pieces = [
    '\u001b[2J',
    '\u001b]0;',
    '\u0007',
    '\u009b',
    '\u007f',
    '\r',
    '\n',
    '\u202e',
    '\u2028',
    '"',
    '\\',
    'é',
  ];
  const texts = fc.array(fc.constantFrom(...pieces)).map((parts) => parts.join(''));
  const property = fc.property(texts, (text) => {
    const [json, plain] = [false, true].map((isTTY) => logged(isTTY, { text, err: new Error(text) }, `: ${text}`));
    for (const output of [json!, plain!])
      expect(output.slice(0, -1).replaceAll('\n    ', '')).not.toMatch(/[\p{Cc}\u202e\u2028]/u);
    expect(JSON.parse(json!)).toMatchObject({ level: 'error', text, msg: `: ${text}`, err: { message: text } });
  });
  await fc.assert(property, { seed: 8 });
});

test.for([false, true])('credentials stay out (on a terminal: %s)', (isTTY) => {
  const hidden = 'hidden'.repeat(8);
  const forms = [
    `eyJ${hidden}.${hidden}.${hidden}`,
    `Bearer ${hidden}`,
    `postgres://me:${hidden}@db/x`,
    'my "hidden" one',
  ];
  const text = [...forms, ...['bhk_', '?ticket=tkt_', 'sk-ant-', 'ghs_'].map((start) => start + hidden)].join(' ');
  // As an HTTP client's error has it.
  const cause = Object.assign(new Error(text), { code: 'ECONNRESET', config: { headers: { 'x-key': hidden } } });
  const output = logged(isTTY, { nested: { text }, err: new Error('Failed', { cause }) }, text, ['my "hidden" one']);
  expect(output).not.toContain('hidden');
  expect(output).toContain('postgres://***@db/x');
});

test('a megabyte of what only begins like a credential is logged whole, and in time', () => {
  for (const start of ['eyJ-', 'eyJaaaaaaaa-', '://a', 'Bearer '])
    expect(logged(false, {}, start.repeat(2 ** 20 / start.length)).length).toBeGreaterThan(2 ** 20);
});
