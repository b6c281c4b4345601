import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { findProgram } from '../../platform/programs.ts';
import { ShellChildren } from './children.ts';
import { childInBubblewrap } from './confinement.ts';

vi.mock('../../platform/programs.ts', { spy: true });

const RUN_THE_REST = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"';

/** Children whose bubblewrap is this script. `calls` tells, for each start of it, whether that was a probe. */
function withBubblewrap(script) {
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-bwrap-'));
  const log = join(folder, 'log');
  const note = `case "$*" in *--eval*) kind=probe ;; *) kind=child ;; esac; echo $kind >>${log}`;
  writeFileSync(join(folder, 'bwrap'), `#!/bin/sh\n${note}\n${script}\n`, { mode: 0o755 });
  vi.stubEnv('PATH', folder);
  const children = new ShellChildren();
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await children.close();
    rmSync(folder, { recursive: true });
  });
  return {
    children,
    borrow: async () => (await children.open()).run('acme', new AbortController().signal, async () => 'lent'),
    calls: () => readFileSync(log, 'utf8').trim().split('\n'),
  };
}

test('the child that was started ahead serves the first job', async () => {
  const { children, borrow, calls } = withBubblewrap(RUN_THE_REST);
  children.prepare();
  expect(await borrow()).toBe('lent');
  expect(calls().filter((kind) => kind === 'child')).toHaveLength(1);
});

test('children do without a bubblewrap that does not work', async () => {
  const { borrow, calls } = withBubblewrap('exit 1');
  expect(await borrow()).toBe('lent');
  expect(calls()).toEqual(['child', 'probe']);
});

test('where bubblewrap is not installed, the first child starts without it', async () => {
  const { borrow } = withBubblewrap('exit 1');
  vi.mocked(findProgram).mockReturnValue(undefined);
  onTestFinished(() => void vi.mocked(findProgram).mockReset());
  expect(childInBubblewrap()).toMatchObject({ wrapper: [], nodeFlags: expect.arrayContaining(['--permission']) });
  expect(await borrow()).toBe('lent');
});

test('a child that fails for another reason is no cause to drop bubblewrap', async () => {
  const { borrow } = withBubblewrap('[ $kind = probe ] || { echo out of memory >&2; exit 1; }');
  await expect(borrow()).rejects.toThrow('out of memory');
});
