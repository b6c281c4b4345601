import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { CHILDREN, countNamed, spawning } from '../testing/process-cases.ts';
import { probeMachine } from '../connectors/supervisor/machine.ts';
import { streaming, WireReader } from '../connectors/remote/wire.ts';
import { Supervisor } from '../connectors/supervisor/supervisor.ts';
import { hostExec } from './host-exec.ts';

const root = realpathSync(mkdtempSync(join(tmpdir(), 'supervisor-')));
afterAll(() => rmSync(root, { recursive: true }));

const raw = hostExec(process.env.PATH);
const probed = await probeMachine(raw);
const python = spawnSync('python3', ['-c', 'import ctypes, sys; print(sys.executable)']).stdout?.toString().trim();
const machines = [
  ['what the probe finds', probed],
  ['no reaper', { bash: probed.bash }],
  ...(python ? [['python', { bash: probed.bash, reaper: { language: 'python', path: python, prctl: '' } }]] : []),
];

const supervise = (options) =>
  new Supervisor({ raw, machine: probed, root, stateFolder: join(root, randomUUID()), defaultEnv: {}, ...options });
const run = (supervisor, command, request = {}) =>
  supervisor.exec({
    id: randomUUID(),
    command,
    timeoutMs: 50_000,
    signal: new AbortController().signal,
    onOutput() {},
    ...request,
  });

describe.each(machines)('with %s', (_, machine) => {
  test('an abort at any moment leaves no process', async () => {
    const supervisor = supervise({ machine });
    const name = randomUUID();
    for (const delay of await fc.sample(fc.nat(60), { seed: 1, numRuns: 5 })) {
      const command = `${spawning(CHILDREN, name, name)}; sleep 100`;
      expect(await run(supervisor, command, { signal: AbortSignal.timeout(delay) })).toMatchObject({ end: 'aborted' });
      expect(countNamed(name)).toBe(0);
    }
  });

  test('what a finished command left runs until all are stopped', async () => {
    const supervisor = supervise({ machine });
    const name = randomUUID();
    expect(await run(supervisor, `${spawning(CHILDREN, name, name)}; exit 3`)).toEqual({ end: 'exited', exitCode: 3 });
    await expect.poll(() => countNamed(name)).toBe(4);
    await supervisor.stopAll();
    expect(countNamed(name)).toBe(0);
  });

  test('stopping all finds by its mark what has lost its record', async () => {
    const [name, stateFolder] = [randomUUID(), join(root, randomUUID())];
    const supervisor = supervise({ machine, stateFolder });
    await run(supervisor, `(exec -a ${name} sleep 100) &`);
    await expect.poll(() => countNamed(name)).toBe(1);
    rmSync(stateFolder, { recursive: true });
    await supervisor.stopAll();
    expect(countNamed(name)).toBe(0);
  });
});

async function outputOf(supervisor, command) {
  const output = { stdout: '', stderr: '' };
  const result = await run(supervisor, command, { onOutput: (stream, bytes) => (output[stream] += bytes) });
  return { ...result, ...output };
}

describe.each([{ PERL_UNICODE: 'SDA' }, { PERL5OPT: '-CSD' }, { PERLIO: ':utf8' }])('in an image with %o', (image) => {
  const direct = (request) => raw({ ...request, env: { ...image, ...request.env } });
  function wrapped(request) {
    const reader = new WireReader(request.onOutput);
    const program = streaming(request, { input: { bytes: request.stdin } });
    return direct({ ...request, ...program, onOutput: (_, bytes) => reader.push(bytes.toString()) });
  }

  test.each([direct, wrapped])('output is exact: %o', async (through) => {
    const result = await outputOf(supervise({ raw: through }), 'echo é; echo ü >&2');
    expect(result).toEqual({ end: 'exited', exitCode: 0, stdout: 'é\n', stderr: 'ü\n' });
  });
});

test.runIf(probed.reaper)('a command that kills perl by name keeps its output', async () => {
  const killPerl = 'read -r _ _ _ up _ < /proc/$PPID/stat; grep -qa perl /proc/$up/{comm,cmdline} && kill -9 $up';
  const result = await outputOf(supervise({}), `${killPerl}; echo after`);
  expect(result).toMatchObject({ end: 'exited', stdout: 'after\n' });
});

test('a stop that cannot be verified fails, unless there is a last resort', async () => {
  const broken = { raw: async () => null };
  await expect(supervise(broken).stop('id')).rejects.toMatchObject({ type: 'sandbox_error' });
  let ended = false;
  await supervise({ ...broken, lastResort: async () => (ended = true) }).stop('id');
  expect(ended).toBe(true);
});

test.each([
  [{ id: '../x' }, 'invalid_request'],
  [{ command: 'a\0b' }, 'invalid_request'],
  [{ env: { 'A B': '' } }, 'invalid_request'],
  [{ env: { A: 'x'.repeat(130_000) } }, 'too_large'],
])('refuses request %#', async (request, type) => {
  await expect(run(supervise({}), 'true', request)).rejects.toMatchObject({ type });
});
