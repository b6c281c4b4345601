import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { ChildDiedError, ChildPool } from './child-pool.ts';

const folder = mkdtempSync(join(tmpdir(), 'child-pool-'));
afterAll(() => rmSync(folder, { recursive: true }));

const entry = join(folder, 'child.mjs');
writeFileSync(
  entry,
  `import { writeSync } from 'node:fs';
  import { connectToParent } from ${JSON.stringify(join(import.meta.dirname, 'child-pool-channel.ts'))};
  const kept = [];
  const jobs = {
    pid: () => send(process.pid),
    env: () => send({ ...process.env }),
    spin() { send(process.pid); for (;;); },
    heap() { for (;;) kept.push(new Array(1e6).fill(0.5)); },
    buffers() { for (let n = 0; n < 200; n++) kept.push(Buffer.alloc(1e7, 1)); send('survived'); },
    garbage: () => writeSync(4, Buffer.from([0, 0, 0, 2, 9, 9])),
    oversized: () => send(Buffer.alloc(40e6)),
  };
  const send = connectToParent((job) => (typeof job === 'string' ? jobs[job]() : send(job)));`,
);

const settings = { entry, heapMb: 64, maxChildren: 8, maxPerKey: 6, idleMs: 60_000 };
const never = new AbortController().signal;
const soon = { timeout: 20_000 };

function createPool(options = {}) {
  const pool = new ChildPool({ ...settings, ...options });
  onTestFinished(() => pool.close());
  return pool;
}

const ask = (pool, key, job, signal = never) => pool.run(key, signal, (child) => (child.send(job), child.receive()));

/** Resolves, once it has a child, with the function that gives the child back. */
const hold = (pool, key) =>
  new Promise((held) => void pool.run(key, never, () => new Promise((release) => held(release))));

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test('starts nothing until asked, then keeps a child for each key', async () => {
  const pool = createPool();
  expect(pool.size).toBe(0);
  const first = await ask(pool, 'a', 'pid');
  expect(await ask(pool, 'b', 'pid')).not.toBe(first);
  expect(await ask(pool, 'a', 'pid')).toBe(first);
  expect(await ask(pool, 'a', 'env')).toEqual({});
  const message = new Map([['bytes', Buffer.alloc(3e6, 7)]]);
  expect((await ask(pool, 'a', message)).get('bytes').equals(message.get('bytes'))).toBe(true);
});

test('replaces a spare that was taken, and retires idle children but not the spare', async () => {
  const pool = createPool({ idleMs: 400 });
  pool.warm();
  const release = await hold(pool, 'a');
  await expect.poll(() => pool.size, soon).toBe(2);
  release();
  await expect.poll(() => pool.size, soon).toBe(1);
});

test('short jobs share a few children', async () => {
  const pool = createPool({ maxChildren: 32, maxPerKey: 32 });
  const pids = await Promise.all(Array.from({ length: 32 }, () => ask(pool, 'a', 'pid')));
  expect(new Set(pids).size).toBeLessThanOrEqual(Math.min(availableParallelism() + 2, 16));
});

test('grows behind long jobs up to the cap for a key, where waiting can be aborted', async () => {
  const pool = createPool({ maxPerKey: 4 });
  const releases = await Promise.all([1, 2, 3, 4].map(() => hold(pool, 'a')));
  await expect(ask(pool, 'a', 'pid', AbortSignal.timeout(400))).rejects.toMatchObject({ name: 'TimeoutError' });
  expect(pool.size).toBe(4);
  for (const release of releases) release();
});

test('waits longer behind a job that should be brief, but not for ever', async () => {
  const pool = createPool();
  const release = await new Promise((held) => void pool.run('a', never, () => new Promise(held), { brief: true }));
  const asked = performance.now();
  await ask(pool, 'a', 'pid');
  expect(performance.now() - asked).toBeGreaterThanOrEqual(1500);
  release();
});

test('a full pool serves a key without children before one with a backlog', async () => {
  const pool = createPool({ maxChildren: 2 });
  const [first, second] = await Promise.all([hold(pool, 'a'), hold(pool, 'a')]);
  const backlog = hold(pool, 'a');
  const other = hold(pool, 'b');
  first();
  expect(await Promise.race([backlog.then(() => 'a'), other.then(() => 'b')])).toBe('b');
  expect(pool.size).toBe(2);
  second();
  for (const release of await Promise.all([backlog, other])) release();
});

test('keeps its reserve for keys without a child', async () => {
  const pool = createPool({ maxChildren: 2, reserved: 1 });
  const release = await hold(pool, 'a');
  await expect(ask(pool, 'a', 1, AbortSignal.timeout(400))).rejects.toMatchObject({ name: 'TimeoutError' });
  expect(await ask(pool, 'b', 1)).toBe(1);
  release();
});

test('an abort kills a spinning child before it rejects', async () => {
  const abort = new AbortController();
  let pid;
  const run = createPool().run('a', abort.signal, async (child) => {
    child.send('spin');
    pid = await child.receive();
    abort.abort(new Error('enough'));
    await child.receive();
  });
  await expect(run).rejects.toThrow('enough');
  expect(isAlive(pid)).toBe(false);
});

test.each(['heap', 'buffers', 'garbage', 'oversized'])('%s ends only that child', async (job) => {
  const pool = createPool();
  await expect(ask(pool, 'a', job)).rejects.toThrow(ChildDiedError);
  expect(await ask(pool, 'a', 1)).toBe(1);
});

test('a child that cannot start fails its job with the reason', async () => {
  await expect(ask(createPool({ entry: join(folder, 'missing.mjs') }), 'a', 1)).rejects.toThrow(/missing\.mjs/);
});

function startParent(job) {
  const script = `import { ChildPool } from ${JSON.stringify(join(import.meta.dirname, 'child-pool.ts'))};
    const pool = new ChildPool(${JSON.stringify(settings)});
    pool.warm();
    await pool.run('a', new AbortController().signal, async (child) => {
      child.send('${job}');
      console.log(String(await child.receive()));
      if (${job === 'spin'}) await child.receive();
    });`;
  return spawn(process.execPath, ['--input-type=module', '-e', script], { stdio: ['ignore', 'pipe', 'inherit'] });
}

test('idle children do not keep their parent alive', async () => {
  expect(await once(startParent('pid'), 'exit')).toEqual([0, null]);
});

test('a spinning child does not outlive a parent that is killed', async () => {
  const parent = startParent('spin');
  const pid = Number(await once(parent.stdout, 'data'));
  expect(isAlive(pid)).toBe(true);
  parent.kill('SIGKILL');
  await expect.poll(() => isAlive(pid), soon).toBe(false);
});

test('a key that is forgotten gets a new child, and the others keep theirs', async () => {
  const pool = createPool();
  const [gone, kept] = [await ask(pool, 'gone', 'pid'), await ask(pool, 'kept', 'pid')];
  await pool.forget(new Set(['gone']));
  expect(await ask(pool, 'gone', 'pid')).not.toBe(gone);
  expect(await ask(pool, 'kept', 'pid')).toBe(kept);
});
