import { execFileSync } from 'node:child_process';
import { InMemoryFs } from 'just-bash';
import { describe, expect, test } from 'vitest';
import { applyEdits } from './just-bash.ts';
import { PROGRAMS } from './programs.ts';
import { runScript } from './run-script.ts';

const newFs = () => new InMemoryFs({ '/workspace/in': 'x\n', '/dev/null': '' });

async function run(command, { timeoutMs = 50_000, fs = newFs(), env = {} } = {}) {
  const seen = { stdout: '', stderr: '', chunks: [] };
  const onOutput = (stream, bytes) => {
    seen[stream] += Buffer.from(bytes).toString();
    seen.chunks.push(`${stream}: ${Buffer.from(bytes).toString().trim()}`);
  };
  const result = await runScript({ fs, command, cwd: '/workspace', env, timeoutMs, onOutput });
  return { ...result, ...seen, out: await fs.readFile('/workspace/out').catch(() => undefined) };
}

describe('output', () => {
  test('comes command by command, in order', async () => {
    const { chunks } = await run(`f() { echo a; echo b >&2; }; for i in 1; do (f); done; bash -c 'echo c; echo d'`);
    expect(chunks).toEqual(['stdout: a', 'stderr: b', 'stdout: c', 'stdout: d']);
  });

  test.each([
    'f() { echo a; echo b >&2; echo c; }; f 2>&1 | cat; f |& cat; f 2>&1 >/dev/null; f >&2',
    'f() { echo a; echo b >&2; echo c; } > out 2>&1; f; echo -; cat out',
    'f() { echo a; return 2; }; x=$(f); echo "<$x>" $(( $(echo 1) + 1 )); cat <(f) | wc -l',
    '(f() { echo a; exit 2; }; f > out); echo $?; cat out',
    'for i in 1 2 3; do echo $i; [ $i = 1 ] && continue; echo x; break; done; echo a; exit 3',
    'set -e; echo a; (echo b; false; echo c); echo d',
    "(exec > out; echo a; bash -c 'echo b'; eval 'echo c'); echo -; cat out",
    "find . -name in -print -exec echo a ';'; echo b | tee >(cat > out) > /dev/null; cat /dev/null",
    "echo 'echo a; echo b >&2' > s; chmod +x s; ./s; ./s > out 2>&1; . ./s | wc -l; cat out",
    "timeout 0.5 bash -c 'echo a; while :; do :; done' | cat",
    'set -x; f() { echo a; }; f',
  ])('goes where real bash sends it: %s', async (command) => {
    const wrapped = `d=$(mktemp -d); cd "$d"; echo x > in; (${command}) > o 2> e; echo $?; cat o; echo =; cat e; rm -r "$d"`;
    const { exitCode, stdout, stderr } = await run(command);
    expect(`${exitCode}\n${stdout}=\n${stderr}`).toBe(
      execFileSync('bash', ['-c', wrapped], { encoding: 'utf8', stdio: 'pipe' }),
    );
  });
});

describe.concurrent('at the deadline', () => {
  const options = { timeoutMs: 3000 };
  const timeout = { end: 'timeout', exitCode: null, stderr: '' };
  const UNFINISHED = [
    'echo early; sleep 99; echo late',
    'echo early && sleep 99 && echo late',
    'for i in 1 2; do echo early; sleep 99; done',
    'while true; do echo early; sleep 99; done',
    'until false; do echo early; sleep 99; done',
    'f() { (echo early >&2; sleep 99); }; f 2>&1',
    "bash -c 'echo early; sleep 99; echo late'",
    'echo early; { echo piped; sleep 99; } | cat',
    'echo early; echo "$(echo captured; sleep 99)"',
    'echo early; cat <(echo captured; sleep 99)',
    'echo early; seq 90 99 | xargs -P 3 -n1 sleep',
  ];

  test.each(UNFINISHED)('the output so far is delivered: %s', async (command) => {
    expect(await run(command, options)).toMatchObject({ ...timeout, stdout: 'early\n' });
  });

  test.each(UNFINISHED)('or is in its file: %s', async (command) => {
    const result = await run(`{ ${command}; } > out`, options);
    expect(result).toMatchObject({ ...timeout, stdout: '', out: 'early\n' });
  });

  test('a process that wakes long after it adds nothing to the output', async () => {
    const command = 'for i in 1 2; do sleep 99; done';
    const onRest = (resting: boolean) => resting || Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
    expect(await run(command, { timeoutMs: 500, onRest })).toMatchObject(timeout);
  });

  test('a command with half an argument does not start', async () => {
    const result = await run('echo kept > out; echo "$(sleep 99)" > out', options);
    expect(result).toMatchObject({ ...timeout, out: 'kept\n' });
  });
});

test.each([
  'while :; do :; done',
  'for ((;;)); do echo a; done | wc -l',
  "awk 'BEGIN { while (1) i++ }'",
  "echo a | sed ':a; ba'",
])('a busy script stops by itself: %s', async (command) => {
  expect(await run(command, { timeoutMs: 200 })).toMatchObject({ end: 'timeout', stdout: '' });
});

test('a write that is under way at the deadline ends before the script does', async () => {
  const fs = newFs();
  const writeFile = fs.writeFile.bind(fs);
  let writing = 0;
  let writes = 0;
  fs.writeFile = async (...args) => {
    writes++;
    writing++;
    await new Promise((resolve) => setTimeout(resolve, 1500));
    await writeFile(...args);
    writing--;
  };
  expect(await run('tee a b < in', { fs, timeoutMs: 1000 })).toMatchObject({ end: 'timeout' });
  expect({ writing, writes }).toEqual({ writing: 0, writes: 1 });
});

test.each([
  ['exit 124', { exitCode: 124 }],
  ['timeout 0.01 sleep 99', { exitCode: 124 }],
  ["timeout 0.05 awk 'BEGIN { while (1) i++ }'; echo $?", { stdout: '124\n' }],
  ["timeout -k 1 0.05 sh -c 'while :; do :; done'; timeout 9 false; echo $?", { stdout: '1\n', stderr: '' }],
  ['cat; echo done', { stdout: 'done\n' }],
  ['seq 200000 | tail -1', { stdout: '200000\n' }],
  ["seq 110000 | awk '{ s += $1 } END { print s }'", { stdout: '6050055000\n' }],
  ['touch f{1..5000}; for f in f*; do [ -f $f ] && ((n++)); done; echo $n', { stdout: '5000\n' }],
  ['yes | head -2', { stdout: 'y\ny\n' }],
  ['echo éa | cut -c1; echo é | rev; echo \'"é😀"\' | jq length', { stdout: 'é\né\n2\n' }],
  ['printf \'\\xef\\xbb\\xbf{"a":1}\' > j; jq .a j', { stdout: '1\n' }],
  ['if', { exitCode: 2, stderr: expect.stringContaining('syntax error') }],
  ['f() { f; }; f', { exitCode: 126, stderr: expect.stringContaining('recursion depth') }],
  ['sqlite3', { exitCode: 127, stderr: 'bash: sqlite3: command not found\n' }],
  ['cmp in missing', { exitCode: 2, stderr: expect.stringContaining('missing') }],
])('%s', async (command, expected) => {
  expect(await run(command)).toMatchObject({ end: 'exited', ...expected });
});

test('the environment is what was given', async () => {
  const { stdout } = await run('env; bash -c \'echo "<$A>"\'', { env: { A: 'é' } });
  expect(stdout).toContain('<é>');
  expect(stdout).not.toContain('VITEST');
});

test('an error of the file system is a failure of the script', async () => {
  const fs = newFs();
  fs.writeFile = () => Promise.reject(new Error('no space left'));
  const result = await run('echo a; echo b > out', { fs });
  expect(result).toMatchObject({ exitCode: 1, stdout: 'a\n', stderr: 'bash: out: no space left\n' });
});

test('an edit that does not fit is an error', () => {
  expect(() => applyEdits('a.js', 'x x', [['x', 'y']])).toThrow('has "x" 2 times, not 1');
});

test('every listed program works in a process without workers, add-ons or writes', () => {
  const ARGUMENTS = {
    alias: '',
    awk: '1 in',
    bash: '-c :',
    chmod: '600 in',
    clear: '',
    cmp: 'in in',
    comm: 'in in',
    cp: 'in b',
    cut: '-c1 in',
    date: '',
    diff: 'in in',
    egrep: 'x in',
    env: '',
    expr: '1',
    false: '|| :',
    fgrep: 'x in',
    grep: 'x in',
    gunzip: '< <(gzip < in)',
    help: '',
    history: '',
    hostname: '',
    join: 'in in',
    jq: '-n 1',
    ln: '-s in b',
    mkdir: 'b',
    mktemp: '-p .',
    mv: 'in b',
    printenv: '',
    readlink: '-f in',
    rg: 'x in',
    rmdir: '$(mkdir b; echo b)',
    sed: 'p in',
    seq: '1',
    sh: '-c :',
    sleep: '0',
    tar: 'czf b in',
    time: 'true',
    timeout: '9 true',
    tr: 'a b',
    tree: '',
    unalias: '-a',
    uname: '',
    which: 'ls',
    xan: 'count in',
    xargs: 'echo',
    yq: '. in',
    zcat: '< <(gzip < in)',
  };
  const commands = PROGRAMS.filter((name) => name !== 'git' && name !== 'curl').map(
    (name) => `${name} ${ARGUMENTS[name] ?? 'in'}`,
  );
  const program = `
    import { InMemoryFs } from 'just-bash';
    import { runScript } from './run-script.ts';
    for (const command of ${JSON.stringify(commands)}) {
      const stubs = ${JSON.stringify(PROGRAMS)}.map((name) => ['/usr/bin/' + name, '']);
      const fs = new InMemoryFs({ '/workspace/in': 'x\\n', ...Object.fromEntries(stubs) });
      const { exitCode } = await runScript({ fs, command, cwd: '/workspace', env: {}, timeoutMs: 50000, onOutput() {} });
      console.log(exitCode, command);
    }`;
  const flags = ['--permission', '--allow-fs-read=*', '--input-type=module', '-e', program];
  const report = execFileSync(process.execPath, flags, { cwd: import.meta.dirname, env: {}, encoding: 'utf8' });
  expect(report).toBe(commands.map((command) => `0 ${command}\n`).join(''));
});
