import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { findOnPath } from '../bin/programs.js';

// Each test has a small project with the real bin/ and scripts/, and stand-ins for the programs that they call.

const MAIN = `
process.on('SIGTERM', () => process.exit(7));
console.log(JSON.stringify(process.argv.slice(2)));
if (process.argv.includes('wait')) setInterval(() => {}, 1000);
else process.exitCode = 3;`;

/** Makes a process take itself for Node 20, without its children doing so. */
const AS_OLD_NODE = [
  '--import',
  `data:text/javascript,Object.defineProperties(process, { version: { value: 'v20.0.0' }, execPath: { value: '/old' } })`,
];

let root: string;
const at = (path: string) => join(root, path);
const calls = () => (existsSync(at('calls')) ? readFileSync(at('calls'), 'utf8').trim().split('\n') : []);

function write(path: string, content: string) {
  mkdirSync(dirname(at(path)), { recursive: true });
  writeFileSync(at(path), content, { mode: 0o755 });
}

const standIn = (name: string, body: string) =>
  write(`path/${name}`, `#!/bin/sh\necho ${name} >> "${at('calls')}"\necho noise\n${body}\n`);
const lockFile = (version: string) => JSON.stringify({ packages: { '': {}, 'node_modules/a': { version } } });

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'bulkhead launcher '));
  for (const folder of ['bin', 'scripts'])
    cpSync(join(import.meta.dirname, '..', folder), at(folder), { recursive: true });
  write('package.json', '{"type": "module"}');
  write('dist/cli/main.js', MAIN);
  mkdirSync(at('path'));
  for (const name of ['mkdir', 'cp', 'ln', 'sleep']) symlinkSync(findOnPath(name)[0]!, at(`path/${name}`));
});
afterEach(() => rmSync(root, { recursive: true }));

function start(...args: string[]) {
  return spawn(process.execPath, args, { cwd: root, env: { PATH: at('path'), XDG_CACHE_HOME: at('cache') } });
}

async function run(...args: string[]) {
  const child = start(...args);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  return { stdout, stderr, code };
}

describe('under an old Node', () => {
  const bulkhead = [...AS_OLD_NODE, 'bin/bulkhead.js'];
  const micromamba = `while [ "$1" != --prefix ]; do shift; done; mkdir -p "$2/bin"; sleep 0.3; ln -s "${process.execPath}" "$2/bin/node"`;

  test('a Node on PATH gets the arguments and the signals, and gives the exit code', async () => {
    symlinkSync(process.execPath, at('path/node'));
    expect(await run(...bulkhead, 'run', '-m', 'a $b')).toEqual({
      stdout: '["run","-m","a $b"]\n',
      stderr: '',
      code: 3,
    });
    const child = start(...bulkhead, 'wait');
    await once(child.stdout, 'data');
    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([7, null]);
  });

  test('two starts at once fetch Node once, past the lock of a dead process', async () => {
    standIn('micromamba', micromamba);
    const dead = start('-e', '');
    await once(dead, 'exit');
    mkdirSync(at('cache/bulkhead'), { recursive: true });
    symlinkSync(String(dead.pid), at('cache/bulkhead/nodejs-24.lock'));
    const outcome = { stdout: '[]\n', code: 3 };
    expect(await Promise.all([run(...bulkhead), run(...bulkhead)])).toMatchObject([outcome, outcome]);
    expect(await run(...bulkhead)).toEqual({ ...outcome, stderr: '' });
    expect(calls()).toEqual(['micromamba']);
  });

  test('a fetch that failed is made again', async () => {
    standIn('micromamba', `${micromamba}; exit 9`);
    expect(await run(...bulkhead)).toMatchObject({ stdout: '', code: 9 });
    standIn('micromamba', micromamba);
    expect(await run(...bulkhead)).toMatchObject({ code: 3 });
    expect(calls()).toHaveLength(2);
  });

  test('with no way to get Node, one line says what to install', async () => {
    write('path/node', '#!/bin/sh\necho v22.1.0');
    expect(await run(...bulkhead)).toEqual({
      stdout: '',
      stderr: expect.stringMatching(/^Bulkhead needs Node 24.*\n$/),
      code: 1,
    });
  });
});

test('start installs and builds only when something changed, and leaves no stale file', async () => {
  write('package-lock.json', lockFile('1.0.0'));
  write('tsconfig.json', '{}');
  write('src/cli/main.ts', MAIN);
  for (const folder of ['console', 'client', 'protocol']) write(`src/${folder}/index.ts`, '');
  write('src/protocol/schema-facts.ts', '');
  write('dist/protocol/schema-facts.js', '');
  write('dist/gone/old.js', '');
  // In node_modules/.bin, the stand-ins come before the real programs beside this Node.
  for (const [name, body] of [
    ['npm', 'cp package-lock.json node_modules/.package-lock.json'],
    ['tsc', 'cp src/cli/main.ts dist/cli/main.js'],
    ['rolldown', 'mkdir -p dist/bundle'],
    ['vite', 'mkdir -p dist/console'],
  ] as const) {
    standIn(name, body);
    cpSync(at(`path/${name}`), at(`node_modules/.bin/${name}`));
  }
  const npmStart = () => run('scripts/run.js', 'start', '--port', '1234');

  expect(await npmStart()).toMatchObject({ stdout: '["serve","--port","1234"]\n', code: 3 });
  expect(existsSync(at('dist/gone'))).toBe(false);
  expect(await npmStart()).toMatchObject({ stderr: '', code: 3 });
  expect(calls()).toEqual(['npm', 'tsc', 'rolldown', 'vite']);

  write('src/cli/main.ts', 'console.log("new")');
  expect(await npmStart()).toMatchObject({ stdout: 'new\n', code: 0 });
  write('src/console/page.tsx', '');
  await npmStart();
  expect(calls().slice(4)).toEqual(['tsc', 'rolldown', 'vite']);
  write('package-lock.json', lockFile('1.1.0'));
  await npmStart();
  expect(calls().slice(7)).toEqual(['npm', 'tsc', 'rolldown', 'vite']);
  write('scripts/bundle/chunks.js', '');
  await npmStart();
  expect(calls().slice(11)).toEqual(['tsc', 'rolldown']);
});
