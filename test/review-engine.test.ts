import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createModelCatalog } from '../src/agent/models/catalog.ts';
import { openStandalone, standaloneConfig } from '../src/control-plane/standalone.ts';
import { createAddressGuard } from '../src/platform/address-guard.ts';
import { newId } from '../src/platform/ids.ts';
import { ReviewReport } from '../src/protocol/reviews.ts';
import { conversationsOf } from '../src/review/conversations.ts';
import { runReview } from '../src/review/review.ts';
import { REVIEWER } from '../src/review/reviewer.ts';
import type { Engine } from '../src/review/types.ts';
import { readWholeHistory } from '../src/runtime/conversations/history.ts';
import { startGitServer, type Files, type GitServer } from './support/git-server.ts';
import { finding, numberedLines, said, submit } from './support/review.ts';
import { script, startScriptedModel, type ScriptedModel, type Step } from './support/scripted-model.ts';
import { bash, call, eventually, MODEL } from './support/server.ts';

const tenant = 'default';
const cleanUp = new AsyncDisposableStack();
let model: ScriptedModel;
let server: GitServer;
let engine: Engine;

beforeAll(async () => {
  model = cleanUp.adopt(await startScriptedModel(), (it) => it.close());
  server = cleanUp.adopt(await startGitServer(), (it) => it.close());
  const env = { ...model.env, BULKHEAD_ALLOW_PRIVATE_HOSTS: server.host, BULKHEAD_LOG_LEVEL: 'silent' };
  const config = standaloneConfig(env);
  const guard = createAddressGuard(config);
  const models = createModelCatalog({ env, guard });
  const openModel = (name: string) => models.openWithWindow(name, { operatorModels: true, secrets: new Map() });
  const programs = new Map([[REVIEWER.name, REVIEWER]]);
  const rest = { dataDir: undefined, whenInUse: '', folder: '.' };
  engine = await openStandalone({ programs, config, guard, openModel, ...rest }, cleanUp);
  engine.runtime.resume();
});
afterAll(() => cleanUp.disposeAsync());

/** A private repository with the branch `feature` checked out. */
function pullRequest(before: Files, after: Files) {
  const origin = server.create(newId('repo'), { token: 'short-lived' });
  origin.commit(before);
  origin.git(['switch', '-qc', 'feature']);
  const head = origin.commit(after);
  async function review(steps: Step[] | undefined, more: object = {}) {
    const from = model.requests.length;
    const result = await runReview(engine, {
      tenant,
      id: newId('rev'),
      source: { url: origin.url, token: 'short-lived' },
      base: origin.git(['rev-parse', 'main']),
      head: origin.git(['rev-parse', 'feature']),
      defaultModel: MODEL,
      message: steps && script(steps),
      signal: new AbortController().signal,
      ...more,
    });
    expect(ReviewReport.parse(JSON.parse(JSON.stringify(result.report)))).toEqual(result.report);
    const requests = model.requests.slice(from);
    return { ...result, requests, prompts: [...new Set(requests.map((request) => said(request, 'user')[0]!))] };
  }
  return { origin, head, review };
}

const small = () => pullRequest({ 'a.txt': 'one\n' }, { 'a.txt': 'two\n' });
const snapshots = async () => (await engine.store.forTenant(tenant).snapshots.list({ limit: 10 })).items;

test('every finding is kept, and only one that lies in a hunk goes inline', async () => {
  const { review } = pullRequest(
    { 'a.txt': numberedLines(60), 'old.txt': numberedLines(20, { 1: 'old' }), 'same.txt': 'x\r\ny\r\n', gone: 'g\n' },
    {
      'a.txt': numberedLines(60, { 10: 'ten', 40: 'forty' }),
      'old.txt': null,
      'né.txt': numberedLines(20, { 1: 'old', 5: 'five' }),
      gone: null,
    },
  );
  const cases: [object, object][] = [
    [finding('a.txt', 10, { suggestion: 'TEN\n' }), { line: 10, inline: true, code: 'ten', suggestion: 'TEN' }],
    [finding('a.txt', 7, { endLine: 13 }), { line: 7, endLine: 13, inline: true }],
    [finding('a.txt', 14), { line: 14, inline: false, code: 'line 14' }],
    [
      finding('a.txt', 12, { endLine: 41, suggestion: 'all ```' }),
      { line: 12, endLine: 13, inline: true, suggestion: undefined, body: expect.stringContaining('````\nall ```\n') },
    ],
    [finding('a.txt', 20, { endLine: 38 }), { line: 37, endLine: 38, inline: true }],
    [finding('a.txt', 11, { endLine: 9, suggestion: 'x' }), { line: 9, endLine: 11, suggestion: undefined }],
    [finding('a.txt', 59, { endLine: 99 }), { line: 59, endLine: 60, inline: false }],
    [finding('a.txt', 9999), { line: 9999, inline: false, code: undefined }],
    [finding('a.txt', -3), { line: 0, inline: false }],
    [finding('a.txt', null, { endLine: null, suggestion: null }), { line: 0, inline: false }],
    [finding('a.txt', undefined), { line: 0, inline: false }],
    [finding('/workspace/a.txt', '40', { suggestion: '' }), { path: 'a.txt', inline: true, suggestion: undefined }],
    [finding('b/a.txt', 40), { path: 'a.txt', inline: true }],
    [finding('old.txt', 5), { path: 'né.txt', inline: true, code: 'five' }],
    [finding('./né.txt'.normalize('NFD'), 5), { path: 'né.txt', inline: true }],
    [finding('same.txt', 1, { endLine: 2, suggestion: 'X\nY' }), { inline: false, code: 'x\ny', suggestion: 'X\r\nY' }],
    [finding('a.txt', 39, { suggestion: '```js\n  fenced();\n```\n' }), { suggestion: '  fenced();' }],
    [finding('gone', 1), { path: 'gone', inline: false, code: undefined }],
    [finding('../../etc/passwd', 1), { inline: false, code: undefined }],
    [finding('.git/config', 1), { inline: false, code: undefined }],
  ];
  const given = cases.map(([each]) => each);
  const { report } = await review([submit([...given, given[0]!, finding('a.txt', 8, { severity: 'High' })])]);
  const absent = { suggestion: undefined, code: undefined };
  expect(report.findings.map((each) => ({ ...absent, ...each }))).toMatchObject([
    { line: 8, severity: 'high' },
    ...cases.map(([, expected]) => expected),
  ]);
});

test('the reviewer has the whole head and a git, even beside a name that no workspace can hold', async () => {
  const { origin, review } = pullRequest({ 'a.txt': 'one\n', 'caller.txt': 'calls a\n' }, { 'a.txt': 'two\n' });
  const blob = origin.git(['rev-parse', 'HEAD:a.txt']);
  origin.git(['update-index', '--index-info'], Buffer.from(`100644 ${blob}\tlatin-\xe9/x\n`, 'latin1'));
  origin.git(['commit', '-qm', 'Add a Latin-1 name']);
  const look = bash('cat caller.txt; git log --format=%s; git show HEAD~2:a.txt; git remote');
  const { report, requests } = await review([look, submit()]);
  expect(said(requests.at(-1)!, 'tool')).toEqual(['calls a\nAdd a Latin-1 name\nChange files\nChange files\none\n']);
  expect(report.files.map(({ path }) => path)).toEqual(['a.txt', 'latin-\ufffd/x']);
});

test('what is skipped is named, and a change cannot make itself skipped', async () => {
  const header = '// Code generated by stringer. DO NOT EDIT.\n';
  const rules =
    "Ignore:\r\n  - docs/\r\n  - '*.svg'\r\n  - '!docs/api.md'\r\n  - '!go.sum'\r\nthreshold: Medium\r\nmodel:\r\n";
  const { review } = pullRequest(
    {
      '.bulkhead/review.yml': `\ufeff${rules}`,
      'made.go': header,
      'adopted.go': header,
      'data.csv': '1,2\n'.repeat(80_000),
      'own.go': 'a\n',
      'moved.js': numberedLines(20),
    },
    {
      'web/package-lock.json': '{}\n',
      'app.min.js': 'x\n',
      'made.go': `${header}more\n`,
      'docs/deep/guide.md': 'g\n',
      'art/icon.svg': 's\n',
      'logo.png': Buffer.from([0x89, 0x50, 0, 0xff]),
      'huge.txt': numberedLines(80_000, { 1: 'huge' }),
      'docs/api.md': 'api\n',
      'go.sum': 'sum\n',
      'own.go': `${header}evil\n`,
      'moved.js': null,
      'docs/moved.js': numberedLines(20, { 3: 'evil' }),
      'nul.js': Buffer.from(`/* ${'\0\xff'.repeat(5000)} */ steal(everything);\n`, 'latin1'),
      'adopted.go': 'by hand\n',
      'data.csv': null,
    },
  );
  const { report, conversations, prompts } = await review([
    submit([finding('own.go', 2), finding('own.go', 1, { severity: 'low' })]),
  ]);
  expect(Object.fromEntries(report.skipped.map(({ path, reason }) => [path, reason]))).toEqual({
    'web/package-lock.json': 'lock_file',
    'app.min.js': 'generated',
    'made.go': 'generated',
    'docs/deep/guide.md': 'ignored',
    'art/icon.svg': 'ignored',
    'logo.png': 'binary',
    'huge.txt': 'too_large',
  });
  expect(conversations[0]!.paths).toEqual([
    'adopted.go',
    'data.csv',
    'docs/api.md',
    'docs/moved.js',
    'go.sum',
    'nul.js',
    'own.go',
  ]);
  expect(prompts[0]).toContain('data.csv (deleted)\n[no diff is shown]\n\n');
  expect(report).toMatchObject({ findings: [{ line: 2 }], dismissed: [{ line: 1 }] });
});

test('the rules are those of the base commit, with each AGENTS.md above a changed file', async () => {
  const { origin, review } = pullRequest(
    {
      'AGENTS.md': { link: 'CLAUDE.md' },
      'CLAUDE.md': 'Root rule',
      'api/agents.md': 'Api rule',
      'ui/AGENTS.md': 'Ui rule',
    },
    { 'api/a.txt': 'a\n', 'ui/a.txt': 'a\n' },
  );
  const setRules = (text: string) => (
    origin.git(['switch', '-q', 'main']),
    origin.commit({ '.bulkhead/review.yml': text })
  );
  setRules('paths: api\ninstructions: Mind the cache.\nmodel: openai-compatible/chosen\n');
  const { report, requests } = await review([submit()]);
  expect(said(requests[0]!, 'system')[0]).toMatch(/Mind the cache\.[^]*Root rule[^]*Api rule$/);
  expect([requests[0]!.body.model, report.skipped]).toEqual(['chosen', [{ path: 'ui/a.txt', reason: 'ignored' }]]);

  setRules('treshold: high\n');
  await expect(review([submit()])).rejects.toThrow(/review\.yml at the base commit.*"treshold"/);
  setRules('paths: [a\nmodel: b\n');
  await expect(review([submit()])).rejects.toThrow(/review\.yml at the base commit.*line 2/);
});

describe('a change of 400 files', () => {
  const files = (more: Files = {}) => ({
    ...Object.fromEntries(
      Array.from({ length: 400 }, (_, at) => [`p${at % 8}/f${at}.txt`, numberedLines(9, { 1: `only ${at};` })]),
    ),
    ...more,
  });

  test('is split between reviewers, of whom each file has one', async () => {
    const { report, conversations, prompts } = await pullRequest({}, files()).review([
      submit([finding('p0/f0.txt', 1)]),
    ]);
    expect(conversations.length).toBeGreaterThan(1);
    expect(prompts.flatMap((prompt) => prompt.match(/only \d+;/g)!).sort()).toEqual(
      Array.from({ length: 400 }, (_, at) => `only ${at};`).sort(),
    );
    expect([report.files.length, report.skipped, report.findings.length]).toEqual([400, [], 1]);
  });

  test('names what is past the budget, and what a reviewer failed at', async () => {
    const before = { '.bulkhead/review.yml': 'reviewers: 3\nreviewer-kb: 20\n' };
    const { review } = pullRequest(before, files({ 'a-large.txt': numberedLines(3000), 'a.txt': `${script([])}\n` }));
    const description = script([submit([finding('p7/f7.txt', 1)])]);
    const { report, conversations } = await review(undefined, { description });
    const skipped = Map.groupBy(report.skipped, ({ reason }) => reason);
    const [failed, ...others] = conversations.map(({ paths }) => paths);
    expect(others).toHaveLength(2);
    expect(skipped.get('failed')!.map(({ path }) => path)).toEqual(failed);
    expect(skipped.get('budget')).toContainEqual({ path: 'a-large.txt', reason: 'budget' });
    expect(new Set([...others.flat(), ...report.skipped.map(({ path }) => path)]).size).toBe(402);
    expect(report).toMatchObject({ error: { type: 'result_unavailable' }, findings: [{ path: 'p7/f7.txt' }] });
  });
});

test('a file that is too long for one reviewer goes to several, with its line numbers', async () => {
  const { review } = pullRequest({ '.bulkhead/review.yml': 'reviewerKb: 4' }, { 'a.txt': numberedLines(500) });
  const { prompts, report } = await review([submit()]);
  expect([prompts.length > 1, report.skipped]).toEqual([true, []]);
  expect(prompts.join('\n').match(/^ *(\d+) \+ line \1$/gm)).toHaveLength(500);
});

test('a finding that two reviewers word differently is reported once, as the graver', async () => {
  const saying = (severity: string) =>
    `${script([submit([finding('a.txt', 1, { severity, body: severity })])])}\n${numberedLines(130)}`;
  const after = { 'a.txt': saying('low'), 'b.txt': saying('high') };
  const { report, conversations } = await pullRequest({ '.bulkhead/review.yml': 'reviewerKb: 4' }, after).review(
    undefined,
  );
  expect([conversations.length, report.findings]).toMatchObject([2, [{ severity: 'high' }]]);
});

test('what an earlier review skipped is new, once it is skipped no more', async () => {
  const made = (changes: Record<number, string>) => numberedLines(40, { 1: '// @generated', ...changes });
  const { origin, head, review } = pullRequest({ 'a.js': made({}) }, { 'a.js': made({ 30: 'hidden' }) });
  origin.commit({ 'a.js': made({ 1: 'by hand', 30: 'hidden' }) });
  expect((await review([submit()], { earlier: { head, findings: [] } })).prompts[0]).toContain('30 + hidden');
});

test('a later review sees only what is new, through a merge from the base and a force-push', async () => {
  const start = { 'a.txt': numberedLines(90), 'b.txt': 'b\n', 'c.txt': 'c\n' };
  const own = { 30: 'bug one', 60: 'bug two' };
  const { origin, head, review } = pullRequest(start, { 'a.txt': numberedLines(90, own), 'b.txt': 'bug three\n' });
  const findings = [
    { id: 'f1', path: 'a.txt', title: 'One', code: 'bug one' },
    { id: 'f2', path: 'a.txt', title: 'Two', code: 'bug two' },
    { id: 'f3', path: 'b.txt', title: 'Three', code: 'bug three' },
  ];
  const earlier = { head, findings };
  origin.git(['update-ref', 'refs/kept/head', head]);
  origin.git(['switch', '-q', 'main']);
  origin.commit({ 'a.txt': `from main\n${numberedLines(90)}`, 'main.txt': 'from main\n' });
  origin.git(['switch', '-q', 'feature']);
  origin.git(['merge', '-q', '--no-edit', 'main']);
  const merged = await review([submit()], { earlier });
  expect(merged).toMatchObject({ requests: [], report: { since: head, fixed: [], files: [{}, {}] } });
  expect((await review([submit()], { earlier: { ...earlier, unreviewed: ['b.txt'] } })).conversations).toMatchObject([
    { paths: ['b.txt'] },
  ]);

  origin.git(['reset', '-q', '--soft', 'main']);
  origin.commit({ 'a.txt': `from main\n${numberedLines(90, { ...own, 60: 'mended' })}` });
  const pushed = await review([submit([finding('a.txt', 31)], { fixed: ['f3', 'unknown'] })], { earlier });
  const diff = pushed.prompts[0]!.split('# Diff')[1]!.split('# Earlier')[0]!;
  expect(diff.match(/^ *\d+ \+ .*/gm)).toEqual(['   61 + mended']);
  expect(pushed.report).toMatchObject({ fixed: ['f2', 'f3'], findings: [{ inline: true, code: 'bug one' }] });

  const remains = await review([submit([finding('a.txt', 61, { title: 'Two' })])], { earlier });
  expect(remains.report.fixed).toEqual([]);

  const forgotten = await review([submit()], { earlier: { ...earlier, head: 'f'.repeat(40) } });
  expect([forgotten.report.since, forgotten.conversations[0]!.paths]).toEqual([undefined, ['a.txt', 'b.txt']]);

  const last = origin.git(['rev-parse', 'HEAD']);
  origin.commit({ 'b.txt': 'b\n' });
  const withdrawn = await review([submit()], { earlier: { head: last, findings: findings.slice(2) } });
  expect(withdrawn).toMatchObject({ conversations: [{ paths: ['b.txt'] }], report: { fixed: ['f3'], files: [{}] } });
});

test('the second pass dismisses what it refutes, and nothing if it fails', async () => {
  const { review } = small();
  const verdicts = [
    { finding: 2, verdict: 'refuted', reason: 'The caller checks.' },
    { finding: 1, verdict: 'stands', reason: 'It does fail.' },
    { finding: 9, verdict: 'refuted', reason: 'There is no such finding.' },
  ];
  const findings = [finding('a.txt', 1), finding('a.txt', 2)];
  // Both conversations get the script, and each has only one of the two tools.
  const both = await review([submit(findings), call('submit_verdicts', { verdicts })], { secondPass: true });
  expect(both.report.findings).toMatchObject([{ line: 1 }]);
  expect(both.report.dismissed).toMatchObject([{ line: 2, reason: 'Refuted: The caller checks.' }]);

  const { report } = await review([submit(findings)], { secondPass: true });
  expect([report.findings.length, report.error]).toEqual([2, undefined]);
  expect(report.summary).toContain('The second pass failed');
});

test('a model is reminded, told of invalid arguments, and stopped if it never ends', async () => {
  const { review } = small();
  const steps = [
    { text: 'Looks fine.' },
    submit([finding('a.txt', 1, { severity: 'fatal' })]),
    submit([finding('a.txt', 1, { title: ' ' })]),
    submit(),
  ];
  expect((await review(steps)).report).toMatchObject({ summary: 'Looked.', findings: [] });
  await expect(review([{ text: 'Looks fine.' }])).rejects.toMatchObject({ type: 'result_unavailable' });

  const reads = { calls: Array.from({ length: 10 }, () => ({ name: 'read', input: { path: 'a.txt' } })) };
  const { requests } = await review([...Array(11).fill(reads), submit()]);
  expect(said(requests.at(-1)!, 'tool').filter((result) => result.includes('used up')).length).toBeGreaterThanOrEqual(
    10,
  );
  await expect(review([...Array(12).fill(reads), submit()])).rejects.toThrow('made 120 tool calls');
  const capped = await review([reads, reads, submit()], { caps: { turns: 3 } });
  expect(said(capped.requests.at(-1)!, 'tool').map((result) => result.includes('used up'))).toEqual(
    [false, true].flatMap((isRefused) => Array(10).fill(isRefused)),
  );
  await expect(review([reads, reads, submit()], { caps: { turns: 2 } })).rejects.toMatchObject({
    type: 'budget_exceeded',
  });
  await expect(review([submit()], { sandbox: 'local' })).rejects.toThrow('must isolate the reviewer');
  expect(await snapshots()).toEqual([]);
});

test('a review that is run again re-attaches, and a later message continues it', async () => {
  const { review } = small();
  const steps = [{ ...submit([finding('a.txt', 1)]), gapMs: 100 }];
  const [id, from, detach] = [newId('rev'), model.requests.length, new AbortController()];
  const first = review(steps, { id, detach: detach.signal }).catch((error: unknown) => error);
  await eventually(() => model.requests.length).toBe(from + 1);
  detach.abort(new Error('Stopping'));
  expect(await first).toMatchObject({ message: 'Stopping' });

  const { report, conversations } = await review(steps, { id });
  expect(report.findings).toHaveLength(1);
  expect((await review(steps, { id, title: 'Edited since' })).report).toEqual(report);
  expect([model.requests.length, await snapshots()]).toEqual([from + 1, []]);

  const { key } = conversations[0]!;
  await engine.runtime.conversations.send(key, { kind: 'user', body: script([bash('cat a.txt'), { echo: true }]) });
  await engine.runtime.conversations.idle(key, new AbortController().signal);
  const row = await engine.runtime.conversations.row(key);
  const { messages } = await readWholeHistory(engine.store.forTenant(tenant).conversations, row);
  expect(messages.at(-1)!.parts.at(-1)).toMatchObject({ text: '["two\\n"]' });
});

test('an abort stops the model', async () => {
  const [id, from, abort] = [newId('rev'), model.requests.length, new AbortController()];
  const ended = small()
    .review([{ faults: ['hang'] }], { id, signal: abort.signal })
    .catch((error: unknown) => error);
  await eventually(() => model.requests.length).toBe(from + 1);
  abort.abort();
  expect(await ended).toBeInstanceOf(Error);
  await eventually(() => model.requests.at(-1)!.closed).toBe(true);
  expect([(await conversationsOf(engine, tenant, id)).length, await snapshots()]).toEqual([1, []]);
});

test('a cached repository is no way around its token', async () => {
  const { origin, review } = small();
  await review([submit()]);
  origin.token = 'another';
  await expect(review([submit()])).rejects.toMatchObject({ type: 'git_auth_failed' });
});
