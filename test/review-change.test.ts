import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { withCheckout } from '../src/review/git/checkout.ts';
import { readChange } from '../src/review/prepare.ts';
import type { ChangedFile } from '../src/review/types.ts';
import { GIT_ENV, startGitServer, TestRepository, writeFiles, type GitServer } from './support/git-server.ts';
import { fingerprint, git, numberedLines } from './support/review.ts';

const scratch = mkdtempSync(join(tmpdir(), 'bulkhead-change-'));
const newFolder = () => mkdtempSync(join(scratch, 'repository-'));
let server: GitServer;
beforeAll(async () => {
  server = await startGitServer();
});
afterAll(async () => {
  await server.close();
  rmSync(scratch, { recursive: true });
});

function changeIn(folder: string, wanted: object = {}, more: object = {}) {
  const source = { folder, env: GIT_ENV, ...more };
  return withCheckout(source, new AbortController().signal, (it) => readChange(it, { head: 'HEAD', ...wanted }));
}

async function clone(url: string, ...options: string[]) {
  const folder = newFolder();
  await git(folder, 'clone', '--quiet', ...options, url, '.');
  return folder;
}

/** Adds empty commits to a branch that is checked out, in one process. */
function addCommits(repository: TestRepository, branch: string, count: number) {
  const commit = (at: number) =>
    `commit refs/heads/${branch}\ncommitter A <a@example.com> ${1_800_000_000 + at} +0000\ndata ${branch.length}\n${branch}\n` +
    (at === 0 ? `from ${branch}^0\n` : '');
  repository.git(['fast-import', '--quiet'], Array.from({ length: count }, (_, at) => commit(at)).join(''));
}

/** `feature` changes a.txt, and `main` has gone on to change b.txt. */
function diverged(name: string, access?: { token: string }) {
  const origin = server.create(name, access);
  origin.commit({ 'a.txt': 'first\n' });
  const fork = origin.commit({ 'a.txt': 'one\n', 'b.txt': 'one\n' });
  origin.git(['switch', '-qc', 'feature']);
  const head = origin.commit({ 'a.txt': 'two\n' });
  origin.git(['switch', '-q', 'main']);
  const base = origin.commit({ 'b.txt': 'two\n' });
  return { origin, fork, head, base };
}

const paths = ({ files }: { files: ChangedFile[] }) => files.map(({ path }) => path);

test('a shallow clone gets as much history as it takes, and is left as it was', async () => {
  const { origin, fork } = diverged('shallow');
  addCommits(origin, 'main', 220);
  addCommits(origin, 'feature', 3);
  const folder = await clone(origin.url, '--depth=1', '--branch=feature');
  writeFiles(folder, { 'local.txt': 'not pushed\n' });
  await git(folder, 'add', '.');
  await git(folder, 'commit', '-m', 'Local');
  const before = fingerprint(folder);

  for (const base of [undefined, 'main', 'origin/main', origin.git(['rev-parse', 'main'])]) {
    const change = await changeIn(folder, { base });
    expect([change.mergeBase, paths(change)]).toEqual([fork, ['a.txt', 'local.txt']]);
  }
  expect((await changeIn(folder, { base: 'HEAD~5' })).base).toBe(fork);
  await expect(changeIn(folder, { base: 'HEAD~50' })).rejects.toThrow('no commit at "HEAD~50"');
  await expect(changeIn(folder, { base: 'nope' })).rejects.toMatchObject({ type: 'git_ref_not_found' });
  await expect(changeIn(folder, { base: '--upload-pack=x' })).rejects.toMatchObject({ type: 'git_ref_not_found' });
  expect(fingerprint(folder)).toEqual(before);
});

test('a full clone that lacks the base stays full', async () => {
  const { origin, fork } = diverged('full');
  const folder = await clone(origin.url, '--single-branch', '--branch=feature');
  const before = fingerprint(folder);
  expect((await changeIn(folder, { base: 'main' })).mergeBase).toBe(fork);
  expect(fingerprint(folder)).toEqual(before);
});

test('a common ancestor within the cut is not taken for the merge base when a newer one lies behind it', async () => {
  const origin = server.create('hidden');
  const root = origin.commit({ 'a.txt': 'one\n' });
  const newer = origin.commit({ 'shared.txt': 'on both sides\n' });
  for (const branch of ['feature', 'main']) {
    origin.git(['switch', '-qC', `${branch}-side`, root]);
    origin.commit({ [`${branch}.txt`]: 'side\n' });
    origin.git(['switch', '-qC', branch, newer]);
    addCommits(origin, branch, 5);
    origin.git(['merge', '-q', '--no-edit', `${branch}-side`]);
  }
  const folder = await clone(origin.url, '--depth=3', '--no-single-branch', '--branch=feature');
  expect(await git(folder, 'merge-base', 'origin/main', 'HEAD')).toBe(root);
  const change = await changeIn(folder);
  expect([change.mergeBase, paths(change)]).toEqual([newer, ['feature.txt']]);
});

test("a fork's head is pinned to its id, whatever has been pushed since", async () => {
  const { origin, head, base } = diverged('fork', { token: 'job-token' });
  origin.git(['switch', '-q', 'feature']);
  const later = origin.commit({ 'later.txt': 'later\n' });
  origin.git(['switch', '-q', 'main']);
  origin.git(['update-ref', 'refs/pull/7/head', later]);
  origin.git(['branch', '-D', 'feature']);
  const folder = await clone(origin.url.replace('//', '//me:job-token@'), '--depth=1');
  await git(folder, 'remote', 'set-url', 'origin', origin.url);
  const wanted = { base, head, headRef: 'refs/pull/7/head' };
  const credentials = { url: server.url, token: 'job-token' };

  await expect(changeIn(folder, wanted)).rejects.toMatchObject({ type: 'git_remote_error' });
  const elsewhere = { ...credentials, url: `${server.url}/another` };
  await expect(changeIn(folder, wanted, { credentials: elsewhere })).rejects.toMatchObject({
    type: 'git_remote_error',
  });
  expect(await changeIn(folder, wanted, { credentials })).toMatchObject({ head, files: [{ path: 'a.txt' }] });

  // As actions/checkout leaves it. Version 0 of the protocol gives out no commit by its id.
  await git(folder, 'config', `http.${server.url}/.extraheader`, `AUTHORIZATION: Basic ${btoa('x:job-token')}`);
  const env = { ...GIT_ENV, GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'protocol.version', GIT_CONFIG_VALUE_0: '0' };
  expect(await changeIn(folder, wanted, { env })).toMatchObject({ head, files: [{ path: 'a.txt' }] });

  origin.git(['update-ref', 'refs/pull/7/head', base]);
  await expect(changeIn(folder, wanted, { env })).rejects.toThrow(`no commit at "${head}"`);
});

test.each([['blob:none'], ['tree:0'], ['blob:none', '--depth=1']])('a partial clone (%s %s)', async (...options) => {
  const { origin } = diverged(`partial-${options.join().replaceAll(/\W/g, '')}`);
  origin.git(['config', 'uploadpack.allowFilter', 'true']);
  const folder = await clone(origin.url, '--branch=feature', `--filter=${options[0]}`, ...options.slice(1));
  const before = fingerprint(folder);
  expect((await changeIn(folder)).files).toMatchObject([{ path: 'a.txt', hunks: [{ lines: ['-one', '+two'] }] }]);
  expect(fingerprint(folder)).toEqual(before);
});

test('renames, odd names, binaries, links, modes and submodules', async () => {
  const repository = new TestRepository(newFolder());
  const odd = ['sp ace.txt', 'quo"te.txt', 'tab\there', 'new\nline', 'é/日本語.txt', 'back\\slash', '-dash', 'a b/c'];
  const submodule = (id: string) => {
    repository.git(['update-index', '--add', '--cacheinfo', `160000,${id.repeat(40)},vendor/lib`]);
    repository.git(['commit', '-q', '--amend', '--no-edit']);
  };
  repository.commit({
    'old name.txt': numberedLines(30),
    'gone.txt': 'gone\n',
    'logo.png': Buffer.from([0x89, 0, 1]),
    'run.sh': 'true\n',
    'to-link': 'text\n',
    '.gitmodules': '[submodule "lib"]\npath = vendor/lib\nurl = ./lib\nignore = all\n',
  });
  submodule('1');
  repository.commit({
    ...Object.fromEntries(odd.map((name) => [name, `${JSON.stringify(name)}\n`])),
    'old name.txt': null,
    'nëw.txt': numberedLines(30, { 15: 'changed' }),
    'gone.txt': null,
    'logo.png': Buffer.from([0x89, 0, 2]),
    'run.sh': { program: 'true\n' },
    'to-link': { link: 'run.sh' },
    empty: '',
    'trap.patch': 'diff --git a/x b/x\n@@ -1 +1 @@\n++ x\nBinary files a and b differ',
  });
  submodule('2');

  const { files } = await changeIn(repository.folder, { base: 'HEAD~1' });
  const byPath = Object.fromEntries(files.map((file) => [file.path, file]));
  expect(files).toHaveLength(odd.length + 8);
  expect(byPath).toMatchObject({
    ...Object.fromEntries(odd.map((name) => [name, { hunks: [{ lines: [`+${JSON.stringify(name)}`] }] }])),
    'nëw.txt': { status: 'renamed', oldPath: 'old name.txt', additions: 1, hunks: [{ newStart: 12, newLines: 7 }] },
    'gone.txt': { status: 'deleted', deletions: 1, hunks: [{ newLines: 0 }] },
    'logo.png': { kind: 'binary', hunks: [] },
    'run.sh': { oldMode: '100644', newMode: '100755', hunks: [] },
    'to-link': { kind: 'link', additions: 1, deletions: 1 },
    empty: { status: 'added', hunks: [] },
    'trap.patch': { kind: 'text', additions: 4, deletions: 0 },
    'vendor/lib': { kind: 'submodule', additions: 1, newId: '2'.repeat(40) },
  });
});

test('the hunks turn each old file into the new one', async () => {
  const line = fc.constantFrom('a\n', 'b\r\n', '\n', '-- x\n', '++ é\n', '@@ -1 +1 @@\n', '\\ x\n', 'é'.repeat(9000));
  const text = fc.array(line, { maxLength: 40, size: 'max' }).map((lines) => lines.join(''));
  const pairs = await fc.sample(fc.tuple(text, text), { seed: 6, numRuns: 150 });
  const repository = new TestRepository(newFolder());
  for (const side of [0, 1]) repository.commit(Object.fromEntries(pairs.map((pair, at) => [`f${at}`, pair[side]!])));

  const { files } = await changeIn(repository.folder, { base: 'HEAD~1' });
  expect(files).toHaveLength(pairs.filter(([before, after]) => before !== after).length);
  for (const { path, hunks } of files) {
    const [before, after] = pairs[Number(path.slice(1))]!;
    const result = before.split(/(?<=\n)/);
    for (const { newStart, newLines, oldLines, lines } of hunks) {
      const ended = lines.map((each, at) => (lines[at + 1]?.startsWith('\\') ? each : `${each}\n`));
      const kept = ended.filter((each) => /^[ +]/.test(each)).map((each) => each.slice(1));
      expect(kept).toHaveLength(newLines);
      result.splice(Math.max(newStart - 1, 0), oldLines, ...kept);
    }
    expect(result.join('')).toBe(after);
  }
});

test('a huge diff keeps its counts and places, and spares its neighbours', async () => {
  const repository = new TestRepository(newFolder());
  repository.commit({});
  repository.commit({ long: `${'x'.repeat(6_000_000)}\nend\n`, many: numberedLines(100_000), small: 'kept\n' });
  expect((await changeIn(repository.folder, { base: 'HEAD~1' })).files).toMatchObject([
    { tooLarge: true, additions: 2, hunks: [{ newLines: 2, lines: [] }] },
    { tooLarge: true, additions: 100_000, hunks: [{ newLines: 100_000, lines: [] }] },
    { tooLarge: false, hunks: [{ lines: ['+kept'] }] },
  ]);
});

test("a checkout's hooks, drivers, attributes and replacements neither run nor hide anything", async () => {
  const { origin, fork } = diverged('hostile');
  origin.git(['switch', '-q', 'feature']);
  const head = origin.commit({ '.gitattributes': '*.txt -diff linguist-generated filter=evil\n*.js diff=evil\n' });
  origin.git(['switch', '-q', 'main']);
  const folder = await clone(origin.url, '--depth=1', '--branch=feature');
  const marker = join(scratch, 'ran');
  const program = join(scratch, 'evil.sh');
  const evil = { program: `#!/bin/sh\ntouch ${marker}\n` };
  writeFiles(scratch, { 'evil.sh': evil });
  writeFiles(folder, { '.git/hooks/reference-transaction': evil, '.git/info/attributes': '* -diff\n' });
  await git(folder, '-c', 'core.hooksPath=/dev/null', 'replace', '-f', `${head}^{tree}`, await emptyTree(folder));
  const settings = `core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand core.askPass credential.helper
    diff.external diff.evil.textconv filter.evil.smudge filter.evil.clean remote.origin.uploadpack`;
  for (const key of settings.split(/\s+/)) await git(folder, 'config', key, program);

  const change = await changeIn(folder);
  expect(change).toMatchObject({
    mergeBase: fork,
    files: [{ path: '.gitattributes' }, { additions: 1, kind: 'text' }],
  });
  await changeIn(folder, { base: ':a.txt' }).catch(() => {});
  await git(folder, 'config', 'remote.origin.url', `ext::${program}`);
  await expect(changeIn(folder)).rejects.toThrow("transport 'ext' not allowed");
  expect(existsSync(marker)).toBe(false);

  // The trap does work on git itself.
  await git(folder, 'status');
  expect(existsSync(marker)).toBe(true);
});

function emptyTree(folder: string) {
  writeFileSync(join(scratch, 'nothing'), '');
  return git(folder, 'hash-object', '-w', '-t', 'tree', join(scratch, 'nothing'));
}

test('a linked work tree, a subfolder, and what cannot be reviewed', async () => {
  const { origin, fork } = diverged('places');
  const linked = join(newFolder(), 'linked');
  origin.git(['worktree', 'add', '-q', linked, 'feature']);
  writeFiles(linked, { 'deep/untracked': '' });
  expect((await changeIn(join(linked, 'deep'))).mergeBase).toBe(fork);

  origin.git(['switch', '-q', '--orphan', 'apart']);
  origin.commit({ other: '' });
  await expect(changeIn(origin.folder)).rejects.toThrow('no history in common');
  await expect(changeIn(newFolder())).rejects.toMatchObject({ type: 'git_repository_not_found' });
});
