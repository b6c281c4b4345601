import { execFileSync, spawn } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { globSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { GIT_ENV, startGitServer, writeTree } from '../../../../test/support/git-server.ts';
import { memoryBlobs } from '../../../testing/memory-blobs.ts';
import { createAddressGuard } from '../../../platform/address-guard.ts';
import { createVirtualConnector, draftWithWorkspace } from '../../../sandbox-virtual/connector.ts';
import { EMPTY_HASH } from '../../../store/trees/format.ts';
import { TreeStore } from '../../../store/trees/tree-store.ts';
import { verifyTree } from '../../../store/trees/verify.ts';
import { createGitImporter } from './importer.ts';

const root = mkdtempSync(join(tmpdir(), 'bulkhead-import-'));
const server = await startGitServer();
const guard = createAddressGuard({ allowPrivateHosts: [server.host] });
const NOISE = 300_000;
let cacheFolder, blobs, trees;

beforeEach(() => {
  cacheFolder = join(root, randomUUID());
  blobs = memoryBlobs();
  trees = new TreeStore(blobs);
  server.stallAfterBytes = Infinity;
  server.intercept = undefined;
});
afterAll(async () => {
  await server.close();
  rmSync(root, { recursive: true });
});

function bring({ url }, request = {}, limits = {}, signal = new AbortController().signal) {
  server.bytesServed = 0;
  return createGitImporter({ cacheFolder, guard, limits }).import({ tenant: 'one', url, ...request }, trees, signal);
}
const failure = (...args) =>
  bring(...args).then(
    () => expect.unreachable(),
    (error) => error,
  );

/** Has real git vouch for an import, and returns a way to ask it more. */
async function checkOut({ tree, commit }) {
  await verifyTree(trees, tree, EMPTY_HASH, new Map());
  const cwd = join(root, randomUUID());
  await writeTree(trees, tree, cwd);
  const git = (line) => execFileSync('git', line.split(' '), { cwd, env: GIT_ENV, stdio: 'pipe' }).toString().trim();
  expect([git('status --porcelain'), git('fsck --strict --unreachable'), git('rev-parse HEAD')]).toEqual([
    '',
    '',
    commit,
  ]);
  return git;
}

function noisy(access?) {
  const repository = server.create(randomUUID(), access);
  repository.commit({ noise: randomBytes(NOISE) });
  return repository;
}

test('gives a checkout that real git finds clean and whole', async () => {
  const repository = server.create('kinds');
  repository.commit({ 'crlf.txt': 'a\r\nb\r\n', 'id.c': '$Id: 1 $\n' });
  repository.commit({
    'bin/run': { program: '#!/bin/sh\n' },
    'bin.txt': 'sorts between',
    'a/b/c/ü "q"\n.txt': 'odd',
    empty: '',
    large: randomBytes(2_500_000),
    link: { link: '../outside' },
    'same as link': '../outside',
  });
  const attributes = repository.git(['hash-object', '-w', '--stdin'], '*.txt text\n*.c ident filter=x\n');
  repository.git(['update-index', '--add', '--cacheinfo', `100644,${attributes},.gitattributes`]);
  repository.git(['update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},vendor/module`]);
  repository.git(['commit', '-m', 'Add a submodule']);

  const imported = await bring(repository);
  const git = await checkOut(imported);
  expect(git('status -sb')).toBe('## main...origin/main');
  expect(git('log')).toBe(repository.git(['log']));
  const vendor = await trees.listingOf((await trees.listing(imported.tree)).get('vendor'));
  expect(vendor.get('module')).toMatchObject({ kind: 'folder', count: 0 });
});

test("gives a checkout that the virtual shell's git reads without fetching its files", async () => {
  const repository = server.create('virtual');
  for (const n of [1, 2, 3]) repository.commit({ n: `1\n${n}\n`, run: { program: 'untouched' } });
  const { tree } = await bring(repository, { depth: 2 });
  const draft = await draftWithWorkspace(trees, tree);
  await blobs.put(draft.blobs);
  blobs.stored.delete((await trees.listing(tree)).get('run').hash);
  const connector = createVirtualConnector({ blobs: () => blobs });
  onTestFinished(() => connector.close());
  const sandbox = await connector.connect({ tenant: 'one', workspaceId: 'w', instanceId: draft.tree });
  let output = '';
  await sandbox.exec({
    id: 'git',
    command: 'echo 4 >> n; git status -s; git commit -qam Four; git log --format=%an; git blame -s n | cut -c1',
    timeoutMs: 30_000,
    signal: new AbortController().signal,
    onOutput: (_stream, bytes) => (output += Buffer.from(bytes)),
  });
  expect(output).toMatch(/^ M n\nAgent\nTest Author\nTest Author\n\^\n\w\n\w\n$/);
});

describe('refs and depth', () => {
  const repository = server.create('refs');
  const commits = [1, 2, 3, 4, 5].map((n) => repository.commit({ n: `${n}` }));
  repository.git(['branch', 'fix/"ü"#1', commits[3]]);
  repository.git(['tag', '-a', '-m', 'Release', 'v1', commits[2]]);
  repository.git(['tag', 'tree', 'HEAD^{tree}']);
  const pull = repository.git(['commit-tree', '-p', commits[0], '-m', 'Propose', 'HEAD^{tree}']);
  repository.git(['update-ref', 'refs/pull/1/head', pull]);

  test('each kind of ref and depth comes right out of one cache', async () => {
    for (const [ref, depth, commit, count, decoration] of [
      [undefined, 2, commits[4], 2, 'HEAD -> main, origin/main'],
      ['fix/"ü"#1', 3, commits[3], 3, 'HEAD -> fix/"ü"#1, origin/fix/"ü"#1'],
      ['v1', 1, commits[2], 1, 'grafted, HEAD, tag: v1'],
      ['refs/heads/main', 4, commits[4], 4, 'HEAD -> main, origin/main'],
      ['refs/pull/1/head', undefined, pull, 2, 'HEAD'],
      [commits[1], undefined, commits[1], 2, 'HEAD'],
      ['main', 0, commits[4], 5, 'HEAD -> main, origin/main'],
      ['main', 2, commits[4], 2, 'HEAD -> main, origin/main'],
    ]) {
      const git = await checkOut({ ...(await bring(repository, { ref, depth })), commit });
      expect([git('rev-list --count HEAD'), git('log -1 --format=%D')]).toEqual([`${count}`, decoration]);
    }
  });

  test.each(['nope', 'tree', '2'.repeat(40), commits[0].slice(0, 8)])('%s is an unknown ref', async (ref) => {
    expect((await failure(repository, { ref })).type).toBe('git_ref_not_found');
  });

  test.each([
    ...['--upload-pack=x', 'a:b', 'refs/heads/*', 'main~1', '', '+main'].map((ref) => ({ ref })),
    ...[-1, 1.5].map((depth) => ({ depth })),
    ...['', 'a\r\nHost: b'].map((token) => ({ token })),
    ...[`http://me:hunter2@${server.host}/a`, `${server.url}/a?token=hunter2`, `file://${root}`, 'a.git'].map(
      (url) => ({ url }),
    ),
  ])('refuses %j', async (request) => {
    const error = await failure(repository, request);
    expect(error.type).toBe('invalid_request');
    expect(JSON.stringify(error)).not.toContain('hunter2');
  });
});

test('names an empty repository, a missing one and a refused address', async () => {
  expect((await failure(server.create('empty'))).message).toContain('is empty');
  expect((await failure({ url: `${server.url}/missing.git` })).type).toBe('git_repository_not_found');
  const strict = createGitImporter({ cacheFolder, guard: createAddressGuard({ allowPrivateHosts: [] }) });
  const outcome = strict.import({ tenant: 'one', url: server.url }, trees, new AbortController().signal);
  await expect(outcome).rejects.toMatchObject({ type: 'address_refused' });
});

describe('access', () => {
  test('is checked on every import, and the token is kept nowhere', async () => {
    const token = `tok${randomUUID()}`;
    const repository = noisy({ token });
    const commandLines = [];
    server.intercept = () => !commandLines.push(execFileSync('ps', ['-Aww', '-o', 'args']).toString());
    const { commit } = await bring(repository, { token });
    server.intercept = undefined;
    expect(commandLines.join()).toContain('remote-http');
    const cached = globSync(`${cacheFolder}/**`).filter((path) => statSync(path).isFile());
    for (const place of [...commandLines, ...blobs.stored.values(), ...cached.map((path) => readFileSync(path))]) {
      expect(place.includes(token) || place.includes(btoa(`oauth2:${token}`))).toBe(false);
    }
    repository.token = 'rotated';
    for (const request of [{}, { ref: commit }, { ref: commit, token }, { ref: 'main', token }]) {
      expect((await failure(repository, { ...request, isStored: async () => true })).type).toBe('git_auth_failed');
    }
  });

  test.each([1, 0])('a cached commit that the remote has dropped is not handed out, at depth %i', async (depth) => {
    const repository = noisy();
    const ref = repository.commit({ leak: 'oops' });
    await bring(repository, { ref, depth });
    repository.git(['reset', '--hard', 'HEAD~']);
    repository.git(['reflog', 'expire', '--expire=now', '--all']);
    repository.git(['prune', '--expire=now']);
    expect((await failure(repository, { ref, depth })).type).toBe('git_ref_not_found');
    await checkOut(await bring(repository));
  });
});

describe('the cache', () => {
  test('saves a tenant, and no other, from fetching twice', async () => {
    const repository = noisy();
    const first = await bring(repository);
    expect(await bring(repository)).toEqual(first);
    repository.commit({ more: 'more' });
    blobs.stored.clear();
    await checkOut(await bring(repository));
    expect(server.bytesServed).toBeLessThan(5000);
    await bring(repository, { tenant: 'two' });
    expect(server.bytesServed).toBeGreaterThan(NOISE);
  });

  test('stores only what is new beside a tree that is still there', async () => {
    const repository = noisy();
    const first = await bring(repository);
    const isStored = async (tree) => tree === first.tree;
    const written = [];
    trees = new TreeStore({ ...blobs, put: (batch) => blobs.put(batch, written.push(...batch.keys())) });
    expect(await bring(repository, { isStored })).toEqual(first);
    expect(written).toEqual([]);
    repository.commit({ more: 'more' });
    await checkOut(await bring(repository, { isStored }));
    expect(written).not.toContain((await trees.listing(first.tree)).get('noise').hash);
  });

  test('folds its packs together', async () => {
    const repository = noisy();
    let imported;
    for (let n = 0; n < 3; n++) {
      repository.commit({ n: `${n}` });
      imported = await bring(repository, { ref: 'main', depth: 2 }, { cachePacks: 2 });
    }
    await checkOut(imported);
    expect(globSync(`${cacheFolder}/*/objects/pack/*.pack`)).toHaveLength(1);
  });

  test('serves importers that do not know of each other', async () => {
    const repository = noisy();
    await bring(repository);
    repository.commit({ more: 'more' });
    for (const imported of await Promise.all([1, 2, 1, 0].map((depth) => bring(repository, { depth }))))
      await checkOut(imported);
    expect(readdirSync(cacheFolder)).toHaveLength(1);
  });

  test('outlives a process that is killed in the middle of a fetch', async () => {
    const repository = noisy();
    await bring(repository);
    repository.commit({ more: randomBytes(NOISE) });
    server.stallAfterBytes = server.bytesServed + NOISE / 3;
    const script = `
      import { createGitImporter } from '${import.meta.dirname}/importer.ts';
      import { createAddressGuard } from '${import.meta.dirname}/../../../platform/address-guard.ts';
      const guard = createAddressGuard({ allowPrivateHosts: ['${server.host}'] });
      await createGitImporter({ cacheFolder: '${cacheFolder}', guard })
        .import({ tenant: 'one', url: '${repository.url}' }, null, new AbortController().signal);`;
    const child = spawn(process.execPath, ['--input-type=module', '-e', script], { stdio: 'inherit' });
    await expect
      .poll(() => globSync(`${cacheFolder}/*-work.*/objects/pack/tmp_*`), { timeout: 30_000 })
      .toHaveLength(1);
    const stalled = server.requests.at(-1).socket;
    child.kill('SIGKILL');
    await once(child, 'exit');
    await expect.poll(() => stalled.destroyed, { timeout: 10_000 }).toBe(true);

    server.stallAfterBytes = Infinity;
    await checkOut(await bring(repository));
    expect(server.bytesServed).toBeLessThan(1.5 * NOISE);
    await createGitImporter({ cacheFolder, guard, limits: { timeoutMs: 1 } }).sweep();
    expect(readdirSync(cacheFolder)).toHaveLength(1);
  });

  test('recovers from damage', async () => {
    const repository = noisy();
    await bring(repository);
    const [pack] = globSync(`${cacheFolder}/*/objects/pack/*.pack`);
    const bytes = readFileSync(pack).fill(7, 5000, 6000);
    rmSync(pack);
    writeFileSync(pack, bytes);
    await checkOut(await bring(repository));
  });

  test('drops what was used longest ago, what is old, and nothing that is not its own', async () => {
    const [a, b, c] = [noisy(), noisy(), noisy()];
    const limits = { cacheBytes: 2.5 * NOISE };
    for (const repository of [a, b, a, c, a]) await bring(repository, {}, limits);
    expect(server.bytesServed).toBeLessThan(5000);
    await bring(b, {}, limits);
    expect(server.bytesServed).toBeGreaterThan(NOISE);
    writeFileSync(join(cacheFolder, 'notes'), '');
    await createGitImporter({ cacheFolder, guard, limits: { cacheAgeMs: 0 } }).sweep();
    expect(readdirSync(cacheFolder)).toEqual(['notes']);
  });

  test('keeps nothing of an import that is aborted or takes too long', async () => {
    const repository = noisy();
    server.stallAfterBytes = NOISE / 3;
    expect((await failure(repository, {}, { timeoutMs: 300 })).type).toBe('git_timeout');
    expect((await failure(repository, {}, {}, AbortSignal.timeout(300))).name).toBe('TimeoutError');
    expect(readdirSync(cacheFolder)).toEqual([]);
  });
});

describe('a hostile repository', () => {
  const repository = server.create('hostile');
  const object = (type, bytes) => repository.git(['hash-object', '-w', '--literally', '-t', type, '--stdin'], bytes);
  const tree = (...entries) =>
    object(
      'tree',
      Buffer.concat(entries.flatMap(([head, id]) => [Buffer.from(`${head}\0`, 'latin1'), Buffer.from(id, 'hex')])),
    );
  const blob = object('blob', 'text');
  const inner = tree(['100644 config', blob]);
  const bomb = (leaf, levels) =>
    levels ? bomb(tree(...Array.from('0123456789', (n) => [`40000 ${n}`, leaf])), levels - 1) : leaf;
  const attempt = (top, limits?) =>
    failure(repository, { ref: repository.git(['commit-tree', '-m', 'x', top]) }, limits);

  test.each(['.git', '.GiT', '..', '.', 'git~1', '.git .', '.g\xe2\x80\x8cit', 'a/b', '../a', '\xff', 'n'.repeat(256)])(
    'is refused for the name %j',
    async (name) => {
      expect((await attempt(tree(['40000 sub', tree([`40000 ${name}`, inner])]))).type).toBe('git_repository_refused');
      expect(blobs.stored.size).toBe(0);
    },
  );

  test('is refused for a link and a folder of one name, or a link that no system can make', async () => {
    for (const top of [tree(['120000 a', blob], ['40000 a', inner]), tree(['120000 a', object('blob', 'a\0b')])]) {
      expect((await attempt(top)).type).toBe('git_repository_refused');
    }
  });

  test.each([
    ['files and folders', () => bomb(inner, 10), { entries: 2000 }],
    ['files and folders', () => bomb(tree(), 10), { entries: 2000 }],
    ['paths take', () => bomb(inner, 10), { pathBytes: 2000 }],
    ['files take', () => bomb(inner, 10), { checkoutBytes: 2000 }],
    ['"config" is over', () => inner, { fileBytes: 3 }],
    ['has a file over', () => tree(['100644 zeros', object('blob', Buffer.alloc(17 << 20))]), { fileBytes: 1 << 20 }],
    [
      'download is over',
      () => tree(['100644 noise', object('blob', randomBytes(NOISE))]),
      { downloadBytes: NOISE / 2 },
    ],
  ])('is refused before anything is stored: %s', async (reason, top, limits) => {
    expect(await attempt(top(), limits)).toMatchObject({ type: 'too_large', message: expect.stringContaining(reason) });
    expect([blobs.stored.size, readdirSync(cacheFolder)]).toEqual([0, []]);
  });

  test('is not one with the harmless flaws of old tools', async () => {
    const person = 'A <a@example.com> 1312735823 +051800';
    const ref = object('commit', `tree ${tree(['040000 sub', inner])}\nauthor ${person}\ncommitter ${person}\n\nOld\n`);
    await checkOut(await bring(repository, { ref }));
  });
});

test("a tenant's clones wait for each other past the limit, and another tenant's do not", async () => {
  const importer = createGitImporter({ cacheFolder, guard, limits: { atOnce: 2 } });
  const open = new Map<string, () => void>();
  const use = (tenant, name) =>
    importer.withClone(
      { tenant, url: `http://${server.host}/${name}` },
      new AbortController().signal,
      () => new Promise<void>((resolve) => open.set(name, resolve)),
    );
  const names = () => [...open.keys()].sort().join('');
  const all = [use('one', 'a'), use('one', 'b'), use('one', 'c'), use('one', 'd')];
  await expect.poll(names, { timeout: 20_000 }).toContain('ab');
  all.push(use('two', 'x'));
  await expect.poll(names, { timeout: 20_000 }).toBe('abx');
  for (const [ended, now] of [
    ['b', 'abcx'],
    ['c', 'abcdx'],
  ]) {
    open.get(ended)!();
    await expect.poll(names, { timeout: 20_000 }).toBe(now);
  }
  for (const end of open.values()) end();
  await Promise.all(all);
});
