import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { failure, TestWorkspace } from '../testing/fixture.ts';
import { memoryBlobs } from '../testing/memory-blobs.ts';
import { EMPTY_HASH } from '../store/trees/format.ts';
import { TreeStore } from '../store/trees/tree-store.ts';
import { createVirtualConnector, draftWithWorkspace, workspaceTreeOf } from './connector.ts';
import { DEFAULT_LIMITS } from './limits.ts';

function setUp(limits = {}) {
  const blobs = memoryBlobs();
  const reads = [];
  const get = (hashes) => (reads.push(hashes), blobs.get(hashes));
  const connector = createVirtualConnector({ blobs: () => ({ ...blobs, get }), ...limits });
  afterAll(() => connector.close());
  const fixture = { blobs: () => blobs, commit: (_instance, draft) => blobs.put(draft.blobs) };
  async function workspace(tenant = 'acme', instanceId = EMPTY_HASH) {
    const instance = { tenant, workspaceId: crypto.randomUUID(), instanceId };
    return new TestWorkspace(fixture, connector, instance, await connector.connect(instance));
  }
  return { blobs, reads, connector, workspace };
}

/** One long match, during which the shell cannot look at its clock. */
const REGEX = "grep -E '(a|b)*a(a|b){900}[cd]' line";

describe('changes', () => {
  const { blobs, reads, connector, workspace } = setUp({ maxBytes: 8_000_000, maxEntries: 400 });

  test('wait in the handle, and reading makes none', async () => {
    const box = await workspace();
    await box.sh('ls -a . ~ /tmp; echo gone > /dev/null');
    expect(await box.sandbox.draft()).toBeUndefined();
    await box.sh('echo 1 > a; echo 2 > /tmp/b; echo 3 > ~/c');
    expect(blobs.stored.size).toBe(0);
    await box.reconnect();
    expect(await box.sh('cat a /tmp/b /home/user/c')).toBe('1\n2\n3\n');
    expect(await box.sandbox.draft()).toBeUndefined();
  });

  test('that are made during a command join its own, unless they clash', async () => {
    const box = await workspace();
    const clashing = box.start('echo shell > b; echo ready; sleep 99');
    const apart = box.start('echo shell > a; echo ready; sleep 99');
    await Promise.all([clashing, apart].map(({ printed }) => printed('ready')));
    await box.write('b', 'tool\n');
    const refused = expect(clashing.result).rejects.toMatchObject(failure('write_conflict'));
    await connector.suspend(box.instance);
    await refused;
    expect(await apart.result).toMatchObject({ end: 'aborted' });
    expect(await box.sh('cat a b')).toBe('shell\ntool\n');
  });

  test('past a limit are refused whole', async () => {
    const box = await workspace();
    await box.sh('head -c 5000000 /dev/urandom > kept');
    for (const attempt of [
      () => box.run('touch new; cp kept /tmp/copy'),
      () => box.run('mkdir new; touch new/{1..400}'),
      () => box.run('while :; do head -c 5000000 /dev/urandom > kept; done'),
      () => box.sandbox.writeFile('new', Buffer.alloc(4_000_000)),
      () => box.sandbox.writeFile('new', ReadableStream.from(Array(1e4).fill(Buffer.alloc(1e6)))),
    ]) {
      await expect(attempt(), String(attempt)).rejects.toMatchObject(failure('too_large'));
    }
    expect(await box.sh('ls . /tmp | wc -w; wc -c < kept')).toBe('3\n5000000\n');
  });

  test('keep every byte on the way through a child', async () => {
    const box = await workspace();
    const bytes = randomBytes(2_500_000);
    await box.sandbox.writeFile('in', bytes);
    await box.reconnect();
    await box.sh('mv in moved; { cat moved; } > out; printf "\\xff" >> out');
    await box.reconnect();
    expect((await box.bytes('out')).equals(Buffer.concat([bytes, Buffer.of(0xff)]))).toBe(true);
  });

  test('an instance made from a tree costs no copy, and its files reach a child in batches', async () => {
    const first = await workspace();
    await first.sh('for i in {1..300}; do echo "line $i" > f$i; done; echo private > /tmp/t');
    const tree = await first.capture();
    const draft = await draftWithWorkspace(first.trees, tree);
    await blobs.put(draft.blobs);
    expect(draft.blobs.size).toBe(1);
    expect(await workspaceTreeOf(first.trees, draft.tree)).toBe(tree);

    const fork = await workspace('has a new child', draft.tree);
    reads.length = 0;
    expect(await fork.sh('for f in *; do cat $f; done | wc -l; ls /tmp')).toBe('300\n');
    expect(reads.length).toBeLessThan(15);
    reads.length = 0;
    await fork.sh('cat *');
    expect(reads).toEqual([]);
  });

  test('a tree that is not stored is not unpacked', async () => {
    const box = await workspace();
    const elsewhere = new TreeStore(memoryBlobs());
    const { hash } = await elsewhere.putFolder(new Map([['a', { kind: 'link', target: 'b' }]]));
    await expect(box.unpack(hash, true)).rejects.toThrow('missing');
    expect(await box.sandbox.draft()).toBeUndefined();
  });

  test('a store that is down has not lost the sandbox', async () => {
    const down = createVirtualConnector({ blobs: () => ({ get: () => Promise.reject(new Error('no database')) }) });
    const instance = { tenant: 'acme', workspaceId: 'w', instanceId: 'a'.repeat(64) };
    await expect(down.connect(instance)).rejects.toThrow('no database');
  });
});

describe('runaway work', () => {
  const { workspace } = setUp({ heapMb: 128, maxChildrenPerTenant: 1 });

  test.each([
    'while :; do :; done',
    'while :; do echo flood; done',
    "seq 90000 | awk '{ for (i = 0; i < 90000; i++) s += i }'",
    'sleep 99',
  ])('stops at its deadline and keeps its files: %s', async (command) => {
    const box = await workspace();
    const result = await box.run(`echo early | tee kept; ${command}; touch late`, { timeoutMs: 400 });
    expect(result).toMatchObject({ end: 'timeout', stdout: expect.stringMatching(/^early\n/) });
    expect(await box.names()).toEqual(['kept']);
  });

  test('that cannot stop itself is killed, keeps its output and changes nothing', async () => {
    const [box, neighbour] = [await workspace(), await workspace('globex')];
    await box.write('line', 'abbabaabab'.repeat(400_000));
    await box.reconnect();
    const command = box.start(`touch lost; echo ready; ${REGEX}`, { timeoutMs: 5000 });
    await command.printed('ready');
    expect(await neighbour.sh('echo fine')).toBe('fine\n');
    expect(await command.result).toMatchObject({ end: 'timeout', rolledBack: true, stdout: 'ready\n' });
    expect(await box.sandbox.draft()).toBeUndefined();
  });

  test('that fills the heap ends only its child', async () => {
    const box = await workspace();
    const result = await box.run('touch lost; x=$(printf %4000000s); for i in {1..200}; do v[i]=${x^^}$i; done');
    expect(result).toMatchObject({ end: 'crashed', rolledBack: true });
    expect(await box.sh('ls')).toBe('');
  });

  test('cannot have more buffers than the cap', async () => {
    const box = await workspace();
    const result = await box.run('head -c 480M /dev/urandom > /dev/null && echo survived');
    expect(result.stdout).toBe('');
    expect(await box.sh('echo next')).toBe('next\n');
  });
});

describe('a tenant with no child to spare', () => {
  const { workspace } = setUp({ maxChildrenPerTenant: 1 });

  test('runs commands beside any number of sleeping ones, which stop one by one', async () => {
    const box = await workspace();
    const sleepers = Array.from({ length: 30 }, (_, n) => box.start(`touch f${n}; echo ready; sleep 99`));
    await Promise.all(sleepers.map(({ printed }) => printed('ready')));
    expect(await box.sh('echo served')).toBe('served\n');
    for (const { id } of sleepers) await box.sandbox.stop(id);
    for (const { result } of sleepers) expect(await result).toMatchObject({ end: 'aborted' });
    expect(await box.names()).toHaveLength(30);
  });

  test('does not lose a busy command when a sleeping one is aborted, and is told when it has to wait', async () => {
    const box = await workspace();
    const sleeper = box.start('echo ready; sleep 99');
    await sleeper.printed('ready');
    const busy = box.start("echo ready; awk 'BEGIN { while (1) i++ }'");
    await busy.printed('ready');
    sleeper.abort();
    expect(await sleeper.result).toMatchObject({ end: 'aborted', rolledBack: true });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const refused = expect(box.run('true')).rejects.toMatchObject(failure('provider_unavailable'));
    await vi.advanceTimersByTimeAsync(2 * DEFAULT_LIMITS.maxWaitMs);
    vi.useRealTimers();
    await refused;
    busy.abort();
    expect(await busy.result).toMatchObject({ end: 'aborted' });
    expect(await box.sh('echo next')).toBe('next\n');
  });
});

test('the server does not load just-bash', () => {
  const program = `
    import { registerHooks } from 'node:module';
    registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
    await import('./connector.ts');`;
  const loaded = execFileSync(process.execPath, ['--input-type=module', '-e', program], { cwd: import.meta.dirname });
  expect(String(loaded)).toContain('sandbox.ts');
  expect(String(loaded)).not.toMatch(/just-bash|re2js/);
});
