import { randomUUID } from 'node:crypto';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { executeCall } from '../../src/agent/tool-call.ts';
import { sandboxTools } from '../../src/agent/tools/sandbox-tools.ts';
import { createVirtualConnector } from '../../src/sandbox-virtual/connector.ts';
import { memoryBlobs } from '../../src/testing/memory-blobs.ts';
import { useConnector } from '../../src/testing/fixture.ts';
import { hostFixture } from './host.ts';

const blobs = memoryBlobs();
const suites = [
  useConnector(() => ({ open: () => createVirtualConnector({ blobs: () => blobs }), blobs: () => blobs })),
  useConnector(() => hostFixture('local')),
];
const tools = sandboxTools(undefined);

/** A virtual and a local workspace. Whatever is asked of them must come out the same in both. */
async function twins(files = {}, script = 'true') {
  const boxes = await Promise.all(suites.map((suite) => suite.workspace()));
  async function both(work) {
    const [virtual, local] = await Promise.all(boxes.map(work));
    expect(virtual).toEqual(local);
    return local;
  }
  const put = (path, content) => both((box) => box.sandbox.writeFile(path, Buffer.from(content)));
  /** `$ROOT` in an argument stands for the workspace's own absolute path. */
  const outcome = (name, input) =>
    both(async ({ sandbox }) => {
      const call = { id: 'call', name, input: JSON.parse(JSON.stringify(input).replaceAll('$ROOT', sandbox.root)) };
      const context = {
        sandbox: async () => sandbox,
        signal: new AbortController().signal,
        execId: randomUUID(),
        async awaitCommandSlot() {},
      };
      const { content, isError, fault } = await executeCall(call, tools, context);
      if (fault) throw fault;
      return { content, isError };
    });
  async function call(name, input) {
    const { content, isError } = await outcome(name, input);
    return `${isError ? 'ERROR ' : ''}${content[0].text ?? content[0].mimeType}`;
  }
  async function expectCalls(name, cases) {
    for (const [input, expected] of cases) {
      expect
        .soft(await call(name, input), JSON.stringify(input))
        .toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
    }
  }
  for (const [path, content] of Object.entries(files)) await put(path, content);
  await both((box) => box.sh(script));
  return { both, put, call, expectCalls };
}

const numbered = (count) => Array.from({ length: count }, (_, n) => `${n + 1}\n`).join('');

const PROJECT = {
  '.gitignore': 'build/\n*.log\n',
  '.git/config': 'needle\n',
  'build/out.js': 'needle\n',
  'run.log': 'needle\n',
  'node_modules/m/index.ts': '',
  'src/a.ts': 'one\nneedle (a)\nthree\n',
  'src/a-b/é ü.ts': 'NEEDLE\r\n',
  'src/[id]/page.tsx': 'needle',
  'utf16.txt': Buffer.from('\ufeffneedle\r\n', 'utf16le'),
  'data.bin': 'needle\0',
  'dot.gif': Buffer.from('GIF89a\x01\0\x01\0\0\0'),
  empty: '',
};
const LINKS = 'ln -s src/a.ts to-file; ln -s src to-folder; ln -s ../.. out; ln -s loop loop; ln -s new/made dangling';

test('read', async () => {
  const { expectCalls } = await twins({ ...PROJECT, tall: numbered(300_000), wide: 'é'.repeat(20_000) }, LINKS);
  await expectCalls('read', [
    [{ path: '$ROOT/src/a.ts' }, PROJECT['src/a.ts']],
    [{ path: 'to-file', offset: 2, limit: 1 }, 'needle (a)\n[Lines 2-2 are shown. Continue with offset=3.]'],
    [{ path: 'tall' }, `${numbered(2000)}[Lines 1-2000 are shown. Continue with offset=2001.]`],
    [{ path: 'tall', offset: 300_000 }, '300000\n'],
    [{ path: 'wide' }, /^é{8192}… \[Line 1 is clipped/],
    [{ path: 'utf16.txt' }, 'needle\r\n'],
    [{ path: 'empty' }, '[empty is empty.]'],
    [{ path: 'data.bin' }, /binary file of 7 bytes/],
    [{ path: 'dot.gif' }, 'image/gif'],
    [{ path: 'src/a.ts', offset: 9 }, /^ERROR .*has 3 lines/],
    [{ path: 'to-folder' }, /^ERROR .*is a folder/],
    [{ path: 'dangling' }, /^ERROR .*does not exist/],
    [{ path: 'empty/x' }, /^ERROR /],
    [{ path: '../x' }, /^ERROR .*outside the workspace/],
    [{ path: 'out/x' }, /^ERROR .*outside the workspace/],
    [{ path: 'loop' }, /^ERROR .*too many links/],
  ]);
});

test('write and edit keep modes and links', async () => {
  const { both, expectCalls } = await twins(PROJECT, `${LINKS}; chmod 750 src/a.ts`);
  await expectCalls('write', [
    [{ path: '$ROOT/deep/er/é', content: 'é\r\n' }, 'Wrote 4 bytes to deep/er/é.'],
    [{ path: 'to-file', content: 'x\nx\n' }, 'Wrote 4 bytes to to-file.'],
    [{ path: 'dangling', content: 'made' }, 'Wrote 4 bytes to dangling.'],
    [{ path: 'src', content: '' }, /^ERROR .*not a regular file/],
    [{ path: '.', content: '' }, /^ERROR .*not a regular file/],
    [{ path: 'empty/x', content: '' }, /^ERROR .*not a folder/],
    [{ path: 'out/x', content: '' }, /^ERROR .*outside the workspace/],
  ]);
  await expectCalls('edit', [
    [{ path: 'to-file', oldText: 'x', newText: 'y' }, /^ERROR .*2 times/],
    [{ path: 'to-file', oldText: 'x', newText: 'y', replaceAll: true }, /^Made 2 replacements/],
    [{ path: 'missing', oldText: 'x', newText: 'y' }, /^ERROR .*does not exist/],
    [{ path: 'src', oldText: 'x', newText: 'y' }, /^ERROR .*not a regular file/],
  ]);
  expect(await both((box) => box.sh('cat deep/er/é src/a.ts new/made; readlink to-file'))).toBe(
    'é\r\ny\ny\nmadesrc/a.ts\n',
  );
  expect(await both((box) => box.sandbox.stat('src/a.ts'))).toMatchObject({ mode: 0o750 });
});

test('grep', async () => {
  const { expectCalls } = await twins({ ...PROJECT, tall: numbered(500), wide: `pin${'x'.repeat(900)}` }, LINKS);
  await expectCalls('grep', [
    [{ pattern: 'needle' }, 'src/[id]/page.tsx:1:needle\nsrc/a.ts:2:needle (a)\nutf16.txt:1:needle'],
    [{ pattern: '^needle$', ignoreCase: true, include: '*.ts' }, 'src/a-b/é ü.ts:1:NEEDLE'],
    [{ pattern: '(a)', literal: true, context: 1 }, 'src/a.ts-1-one\nsrc/a.ts:2:needle (a)\nsrc/a.ts-3-three'],
    [{ pattern: 'needle', path: '$ROOT/build' }, 'build/out.js:1:needle'],
    [{ pattern: 'one', path: 'to-folder' }, 'to-folder/a.ts:1:one'],
    [{ pattern: '\\d', path: 'tall' }, /\ntall:100:100\n\[More results/],
    [{ pattern: '^pin' }, /^wide:1:pinx{400,497}\W*$/],
    [{ pattern: 'absent' }, 'No matches.'],
    [{ pattern: '(a)\\1' }, /^ERROR /],
    [{ pattern: 'a', path: 'missing' }, /^ERROR .*does not exist/],
    [{ pattern: 'a', path: 'out' }, /^ERROR .*outside the workspace/],
  ]);
});

test('glob', async () => {
  const { expectCalls } = await twins(PROJECT, LINKS);
  await expectCalls('glob', [
    [{ pattern: '*.{ts,tsx}' }, 'src/[id]/page.tsx\nsrc/a-b/é ü.ts\nsrc/a.ts'],
    [{ pattern: '$ROOT/src/*.ts' }, 'src/a.ts'],
    [{ pattern: 'src/[id]/*' }, 'src/[id]/page.tsx'],
    [{ pattern: '*/', path: 'src' }, 'src/[id]/\nsrc/a-b/'],
    [{ pattern: 'node_modules/**' }, 'node_modules/m/index.ts'],
    [{ pattern: 'to-*' }, 'to-file\nto-folder'],
    [{ pattern: 'out/*' }, 'No files match.'],
    [{ pattern: '../*' }, /^ERROR Invalid glob/],
    [{ pattern: '*', path: 'empty' }, /^ERROR .*not a folder/],
  ]);
});

test('bash', async () => {
  const { expectCalls } = await twins(PROJECT);
  await expectCalls('bash', [
    [{ command: 'cd src; export KEPT=no; cat a.ts | wc -l | tr -d " "' }, '3\n'],
    [{ command: 'echo "[$KEPT]"; ls empty; cat' }, '[]\nempty\n'],
    [{ command: 'true' }, '[No output.]'],
    [{ command: 'echo oops >&2; exit 3' }, 'oops\n[Exit code 3.]'],
    [{ command: String.raw`printf 'é\xff\0'` }, 'é\ufffd␀'],
    [{ command: 'seq 5000' }, /^\[Output truncated.*\]\n3001\n[^]*\n5000\n$/],
  ]);
});

test('random edits give the same reply and bytes, and a refused one changes nothing', async () => {
  const { both, put, call } = await twins();
  const units = ['a', 'b', 'é', '\n', '\r\n', '$&'];
  const text = fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 2 });
  const bytes = fc
    .array(fc.constantFrom(...units, '\r', '\0', [0xff], [0xc3]), { maxLength: 30, size: 'max' })
    .map((parts) => Buffer.concat(parts.map((part) => Buffer.from(part))));
  const edits = fc.array(fc.record({ oldText: text, newText: text, replaceAll: fc.boolean() }), { maxLength: 4 });
  const withLf = (content) => Buffer.from(content).toString('latin1').replaceAll('\r\n', '\n');
  let made = 0;
  await fc.assert(
    fc.asyncProperty(bytes, edits, async (content, edits) => {
      await put('f', content);
      for (const edit of edits) {
        const reply = await call('edit', { path: 'f', ...edit });
        const after = await both((box) => box.bytes('f'));
        if (reply.startsWith('ERROR')) expect(after).toEqual(content);
        else {
          made++;
          const expected = withLf(content).split(withLf(edit.oldText)).join(withLf(edit.newText));
          expect(withLf(after).replaceAll('\r', '')).toBe(expected.replaceAll('\r', ''));
        }
        content = after;
      }
    }),
    { seed: 1, numRuns: 150 },
  );
  expect(made).toBeGreaterThan(50);
});
