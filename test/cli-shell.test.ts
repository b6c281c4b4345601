import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { shellWords } from '../src/connectors/shell-words.ts';
import { BIN, cli } from './support/cli.ts';
import { eventually, useServer, type TestTenant } from './support/server.ts';

const server = useServer();
let tenant: TestTenant;
let id: string;
let env: Record<string, string>;

beforeAll(async () => {
  tenant = await server.tenant();
  ({ id } = await tenant.createWorkspace({ provider: 'local' }));
  env = { BULKHEAD_URL: server.url, BULKHEAD_TOKEN: tenant.token };
});

/** Runs `bulkhead workspace shell` under util-linux's `script`, in a terminal of 100 by 30 whose modes it has to restore. */
function underPty(...args: string[]) {
  const command = shellWords([process.execPath, BIN, 'workspace', 'shell', ...args]);
  const line = `stty cols 100 rows 30; tty; modes=$(stty -g); ${command}; code=$?; [ $modes = $(stty -g) ] && exit $code`;
  const child = spawn('script', ['-qefc', line, '/dev/null'], { env: { ...env, PATH: process.env.PATH } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const pty = {
    text: '',
    code: once(child, 'close').then(([code]) => code),
    type: (keys: string) => child.stdin.write(keys),
    shows: (expected: string) => eventually(() => pty.text).toContain(expected),
    prompts: () => eventually(() => pty.text).toMatch(/[$#] /),
    resize: (cols: number) => execFileSync('stty', ['-F', /\/dev\/\S+/.exec(pty.text)![0], 'cols', String(cols)]),
  };
  child.stdout.on('data', (bytes) => (pty.text += bytes));
  return pty;
}

test('passes keys, bytes and sizes through, and exits as the shell does', async () => {
  const pty = underPty(id, '-e', 'WHO=wörld');
  await pty.prompts();
  pty.type('echo $WHO $(stty size)\r');
  await pty.shows('wörld 30 100');
  pty.type(`stty -opost; printf 'a\\nb\\033[1m\\n'; stty opost\r`);
  await pty.shows('a\nb\x1b[1m\n');
  pty.type(`sh -c 'trap "stty size" WINCH; echo waits-$((1 + 1)); while sleep 0.05; do :; done'\r`);
  await pty.shows('waits-2');
  pty.resize(77);
  await pty.shows('30 77');
  pty.type('\x03');
  await pty.shows('^C');
  pty.type('exit 5\r');
  expect(await pty.code).toBe(5);
});

test('leaves a shell running at ~. and returns to it, until it is killed', async () => {
  const first = underPty(id);
  await first.prompts();
  first.type('kept=$((6 * 7)); echo a~.b-$kept\r');
  await first.shows('a~.b-42');
  first.type('~.');
  expect(await first.code).toBe(0);
  const [, terminal] = new RegExp(`bulkhead workspace shell ${id} --attach (\\w+)`).exec(first.text)!;
  expect((await cli(['workspace', 'terminal', 'ls', id], { env })).stdout).toMatch(new RegExp(`${terminal} +running`));

  const second = underPty(id, '--attach', terminal!);
  await second.shows('a~.b-42');
  second.type('echo is-$kept\r');
  await second.shows('is-42');
  expect((await cli(['workspace', 'terminal', 'kill', id, terminal!], { env })).stdout).toMatch(/STATE +killed/);
  expect(await second.code).toBe(125);
  expect(second.text).toContain('The terminal was ended from outside.');
});

test('runs a command with its words as they are', async () => {
  const pty = underPty(id, '--', 'sh', '-c', 'test -t 0 && echo "$0"; exit 3', '$HOME *');
  expect(await pty.code).toBe(3);
  expect(pty.text).toContain('$HOME *\r\n');
});

test('says why there is no shell', async () => {
  const piped = await cli(['workspace', 'shell', id], { env });
  expect(piped).toMatchObject({ code: 125, stderr: expect.stringContaining('use `bulkhead workspace exec`') });
  for (const [args, message] of [
    [[(await tenant.createWorkspace()).id], 'The virtual provider has no terminal.'],
    [[id, '--attach', 'term_none'], 'This workspace has no such terminal.'],
  ] as const) {
    const pty = underPty(...args);
    expect(await pty.code).toBe(125);
    expect(pty.text).toContain(message);
  }
});
