import * as fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { reachableBlobs } from '../../src/store/trees/reachable.ts';
import { TreeStore } from '../../src/store/trees/tree-store.ts';
import { memoryBlobs } from '../../src/testing/memory-blobs.ts';
import type { Suite, TestWorkspace } from '../../src/testing/fixture.ts';
import { file, folder, noise, storeTree } from '../../src/testing/tree-model.ts';
import { expectTree, unpackTree } from '../../src/testing/tree-cases.ts';

const never = new AbortController().signal;

function bytesReadByChildren(pid = String(process.pid)): number {
  const read = (path: string) => fs.readFileSync(`/proc/${path}`, 'utf8');
  const ofWorker = (child: string) =>
    read(`${child}/cmdline`).includes('worker/entry') ? Number(/\d+/.exec(read(`${child}/io`))) : 0;
  const children = read(`${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  return children.reduce((sum, child) => sum + ofWorker(child) + bytesReadByChildren(child), 0);
}

export function hostTreeCases({ workspace }: Suite, pathOf: (box: TestWorkspace, path: string) => string) {
  test('a name or link that is not UTF-8 is named by capture, and a replacement removes it', async () => {
    const box = await workspace();
    for (const [command, message] of [
      [String.raw`mkdir a; touch a/$'caf\xe9'`, 'The name of a/caf\ufffd is not valid UTF-8'],
      [String.raw`ln -s $'\xff' link`, 'The target of link is not valid UTF-8'],
    ] as const) {
      await box.sh(command);
      await expect(box.capture()).rejects.toMatchObject({
        type: 'invalid_path',
        message: expect.stringContaining(message),
      });
      await unpackTree(box, { a: folder() });
      await expectTree(box, { a: folder() });
    }
  });

  test('pipes are left out, and set-uid and set-gid bits are not restored', async () => {
    const box = await workspace();
    const given = { program: file('x', 0o6755), shared: folder({}, 0o3777) };
    const tree = await storeTree(box.trees, { ...given, inner: folder(given) });
    await box.unpack(tree, true);
    await box.sh('mkfifo pipe');
    const restored = { program: file('x', 0o755), shared: folder({}, 0o1777) };
    await expectTree(box, { ...restored, inner: folder(restored) }, tree);
  });

  test('an unpack leaves equal files alone', async () => {
    const box = await workspace();
    const same = { small: file('same'), large: file(noise(1_500_000)) };
    await unpackTree(box, { ...same, other: file('one') });
    const changed = () => Object.keys(same).map((name) => fs.statSync(pathOf(box, name), { bigint: true }).ctimeNs);
    const before = changed();
    await unpackTree(box, { ...same, other: file('two') });
    expect(changed()).toEqual(before);
    expect(await box.read('other')).toBe('two');
  });

  test('an unpack that fails part way leaves whole files only', async () => {
    const box = await workspace();
    await box.write('large', 'old');
    const blobs = memoryBlobs();
    const trees = new TreeStore(blobs);
    const tree = await storeTree(trees, { large: file(noise(6_000_000)) });
    blobs.stored.delete([...blobs.stored.keys()][5]);
    await expect(box.sandbox.unpack(trees, { tree, replace: true, signal: never })).rejects.toThrow('is missing');
    await expectTree(box, { large: file('old') });
  });

  test('a capture does not read a file again that has not changed', async ({ skip }) => {
    skip(!fs.existsSync('/proc/self/io'), 'this system does not count what a process reads');
    const box = await workspace();
    await unpackTree(box, { large: file(noise(3_000_000)) });
    await setTimeout(100);
    const previous = await box.capture();
    const before = bytesReadByChildren();
    expect(await box.capture(previous)).toBe(previous);
    expect(bytesReadByChildren() - before).toBeLessThan(1_000_000);
    await box.capture();
    expect(bytesReadByChildren() - before).toBeGreaterThan(3_000_000);
  });

  test('a capture does not read what an unpack has laid out', async ({ skip }) => {
    skip(!fs.existsSync('/proc/self/io'), 'this system does not count what a process reads');
    const box = await workspace();
    // The files that are written last may share a tick with the end of the unpack.
    const later = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [n, file('x')]));
    const tree = await storeTree(box.trees, { a: folder({ large: file(noise(3_000_000)), later: folder(later) }) });
    await box.unpack(tree, true);
    const before = bytesReadByChildren();
    expect(await box.capture(tree)).toBe(tree);
    expect(bytesReadByChildren() - before).toBeLessThan(1_000_000);
  });

  test('an edit right after an unpack is seen, though it keeps the size and the modification time', async () => {
    const box = await workspace();
    const nodes = (text: string) => ({ top: file(text), a: folder({ b: folder({ inner: file(text) }) }) });
    const tree = await storeTree(box.trees, nodes('one'));
    for (let round = 0; round < 5; round++) {
      await unpackTree(box, {});
      await box.capture();
      await box.unpack(tree, true);
      const edit = 'touch -r $path ~/time; printf two > $path; touch -r ~/time $path';
      await box.sh(`for path in a/b/inner top; do ${edit}; done`);
      await expectTree(box, nodes('two'), tree);
    }
  });

  test.each([
    ['touch a/b/new', folder({ kept: file('x'), new: file('') })],
    ['rm a/b/kept', folder()],
    ['mv a/b/kept a/b/moved', folder({ moved: file('x') })],
    ['chmod 600 a/b/kept', folder({ kept: file('x', 0o600) })],
    ['chmod 700 a/b', folder({ kept: file('x') }, 0o700)],
  ])('a capture that builds on an unpack sees %s', async (command, expected) => {
    const box = await workspace();
    const tree = await storeTree(box.trees, { a: folder({ b: folder({ kept: file('x') }) }) });
    await box.unpack(tree, true);
    await box.sh(`umask 022; ${command}`);
    await expectTree(box, { a: folder({ b: expected }) }, tree);
  });

  test('a capture stores what an unpack laid out, unless the previous tree holds it', async () => {
    const box = await workspace();
    await unpackTree(box, { a: folder({ b: folder({ inner: file('x') }) }) });
    const trees = new TreeStore(memoryBlobs());
    const previous = await storeTree(trees, { other: file('y') });
    const tree = await box.sandbox.capture(trees, { previous, signal: never });
    expect((await trees.blobs([...(await reachableBlobs(trees, [tree]))])).map(String)).toContain('x');
  });

  test('a capture stores only what changed since the previous one', async () => {
    const box = await workspace();
    const large = noise(3_000_000);
    await unpackTree(box, { still: folder({ a: file('a') }), moved: folder({ large: file(large) }), b: file('one') });
    await box.sh('touch -d 2020-01-01 b');
    // Until its times are a tick old, a file is read every time.
    await setTimeout(100);
    const blobs = memoryBlobs();
    const put: Buffer[] = [];
    const trees = new TreeStore({ ...blobs, put: (some) => (put.push(...some.values()), blobs.put(some)) });
    const capture = (previous?: string) => ((put.length = 0), box.sandbox.capture(trees, { previous, signal: never }));
    const previous = await capture();

    await box.sh('mv moved renamed; printf two > b; touch -d 2020-01-01 b');
    const next = await capture(previous);
    expect(put.map(String)).toEqual(['two', String(await trees.blob(next))]);

    await box.sh('echo >> renamed/large');
    await capture(next);
    expect(Buffer.concat(put).length).toBeLessThan(1_000_000);

    blobs.stored.clear();
    await trees.blobs([...(await reachableBlobs(new TreeStore(blobs), [await capture()]))]);
  });
}
