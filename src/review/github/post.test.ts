import { afterAll, afterEach, expect, test } from 'vitest';
import { READ, startGitHub, type Logged } from '../../../test/emulators/github/index.ts';
import type { Pull } from '../../../test/emulators/github/state.ts';
import type { Json } from '../../../test/support/scripted-model-dialects.ts';
import type { Finding, ReviewReport } from '../../protocol/reviews.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import { setCheck } from './check.ts';
import { GitHub } from './client.ts';
import { readEarlier } from './earlier.ts';
import { postReview } from './post.ts';

const hub = await startGitHub();
hub.secondaryLimit.writes = Infinity;
const lines = (count: number) => Array.from({ length: count }, (_, at) => `line ${at + 1}\n`).join('');
const repository = hub.createRepository('acme/app', { 'old.js': lines(50) });
const connect = (token = hub.issueToken()) => new GitHub({ apiUrl: hub.apiUrl, token, fetch });
const github = connect();
const open = (files = {}) => hub.openPull(repository, { 'a.js': lines(20), [`${crypto.randomUUID()}`]: '', ...files });
const address = ({ number }: Pull) => ({ repository: 'acme/app', number });
const checksOf = (pull: Pull) => repository.checkRuns.filter(({ head_sha }) => head_sha === pull.head);
const isWrite = ({ line }: Logged) => !/^GET|graphql/.test(line);

const finding = (line: number, rest: Partial<Finding> = {}): Finding => {
  const texts = { title: `Fault ${line}`, body: `Why ${line} is wrong.`, code: `line ${line}` };
  return { path: 'a.js', line, severity: 'high', inline: true, ...texts, ...rest };
};
const outside = (line: number, rest = {}) => finding(line, { path: 'old.js', inline: false, ...rest });

function report({ head, baseSha: base }: Pull, findings: Finding[], rest: Partial<ReviewReport> = {}): ReviewReport {
  const lists = { files: [], dismissed: [], fixed: [], skipped: [] };
  return {
    base,
    baseBranch: 'main',
    mergeBase: base,
    head,
    model: 'm',
    summary: 'Looked.',
    usage: NO_USAGE,
    findings,
    ...lists,
    ...rest,
  };
}
const post = (pull: Pull, findings: Finding[], rest = {}, client = github) =>
  postReview(client, address(pull), report(pull, findings, rest), { failOn: 'high' });
const earlier = async (pull: Pull) => (await readEarlier(github, address(pull)))!;
const titles = async (pull: Pull) => (await earlier(pull)).findings.map(({ title }) => title);

afterAll(() => hub.close());
afterEach(() => void (hub.before = hub.after = undefined));

test('posts one review, one summary and one check run, and a second time changes none of them', async () => {
  const pull = open();
  await setCheck(github, address(pull), pull.head, { title: 'Reviewing', summary: '' });
  const findings = [finding(2, { endLine: 3, suggestion: 'a\n```\n@b' }), finding(9, { suggestion: '' }), outside(40)];
  await post(pull, findings, { skipped: [{ path: 'big.js', reason: 'budget' }] });
  const [range, deletion] = pull.reviewComments;
  expect(range).toMatchObject({ path: 'a.js', start_line: 2, line: 3, side: 'RIGHT' });
  expect(range!.body).toContain('\n````suggestion\na\n```\n@b\n````');
  expect(deletion!.body).toContain('\n```suggestion\n```');
  for (const text of ['3 open findings', range!.html_url, '`old.js:40`', 'Why 40 is wrong.', '`big.js`: past'])
    expect(pull.comments[0]!.body).toContain(text);
  expect(checksOf(pull)).toMatchObject([{ status: 'completed', conclusion: 'failure' }]);
  expect(await earlier(pull)).toMatchObject({ head: pull.head, unreviewed: ['big.js'] });

  const before = structuredClone([pull.reviews, pull.reviewComments, pull.comments, checksOf(pull)]);
  await post(pull, findings, { skipped: [{ path: 'big.js', reason: 'budget' }] });
  expect([pull.reviews, pull.reviewComments, pull.comments, checksOf(pull)]).toEqual(before);
});

test('a later push repeats nothing that moved or was reworded, and marks what was fixed', async () => {
  const pull = open();
  await post(pull, [finding(2), finding(9), finding(15), outside(40), outside(45)]);
  const ids = (await earlier(pull)).findings.map(({ id }) => id);
  pull.push({ 'a.js': `new\n${lines(20).replace('line 9', 'good').replace('line 15', 'still bad')}` });
  const again = [
    finding(3, { code: 'line 2', title: 'In other words' }),
    finding(16, { code: 'still bad', title: 'Fault 15' }),
    finding(1, { code: 'new' }),
    outside(41, { code: 'line 40' }),
  ];
  await post(pull, again, { fixed: [ids[1], ids[4]] });
  expect(pull.reviewComments.map(({ original_line }) => original_line)).toEqual([2, 9, 15, 1]);
  expect(pull.reviewComments.map(({ body }) => body.includes(`**Fixed** in ${pull.head}`))).toEqual([
    false,
    true,
    false,
    false,
  ]);
  expect((await earlier(pull)).findings).toMatchObject([
    { line: 3, title: 'Fault 2' },
    { line: 16, code: 'still bad' },
    { line: 1 },
    { line: 41, title: 'Fault 40' },
  ]);
  expect(pull.comments).toMatchObject([{ body: expect.stringContaining('2 fixed') }]);
});

test('the same mistake in a second place is a new finding, and two on one line are two', async () => {
  const pull = open();
  await post(pull, [finding(2), finding(2, { title: 'Another' })]);
  pull.push({ 'a.js': `${lines(20)}line 2\n` });
  await post(pull, [finding(21, { code: 'line 2', title: 'Fault 2' })]);
  expect(pull.reviewComments.map(({ line }) => line)).toEqual([2, 2, 21]);
});

test('a finding follows its file through a rename', async () => {
  const changed = lines(50).replace('line 5\n', 'bad\n');
  const pull = open({ 'old.js': changed });
  await post(pull, [finding(5, { path: 'old.js', code: 'bad' })]);
  pull.push({ 'old.js': null, 'new.js': changed });
  await post(pull, [finding(5, { path: 'new.js', code: 'bad' })], { files: [{ path: 'new.js', oldPath: 'old.js' }] });
  expect(pull.reviewComments).toHaveLength(1);
  expect((await earlier(pull)).findings).toMatchObject([{ path: 'new.js' }]);
});

test('a change of base branch has the whole change reviewed again', async () => {
  const pull = open();
  await post(pull, [finding(2)]);
  repository.commitOn('release', {});
  pull.fields.base = 'release';
  expect(await earlier(pull)).toMatchObject({ head: undefined, findings: [{ title: 'Fault 2' }] });
  expect(await post(pull, [])).toEqual({ outcome: 'outdated' });
});

test('a milder finding on the same line lowers no severity, and a graver one is posted', async () => {
  const pull = open();
  await post(pull, [finding(2), finding(9, { severity: 'low' })]);
  pull.push({ 'b.js': 'fine\n' });
  await post(pull, [finding(9, { title: 'Graver' }), finding(2, { title: 'Milder', severity: 'low' })]);
  expect((await earlier(pull)).findings.map(({ title, severity }) => `${title} ${severity}`)).toEqual([
    'Fault 2 high',
    'Fault 9 low',
    'Graver high',
  ]);
});

test.each([
  ['too_large', 'high', 'failure'],
  ['budget', undefined, 'neutral'],
  ['lock_file', 'high', 'success'],
] as const)('a file skipped as %s, with failOn %s, makes the check run a %s', async (reason, failOn, conclusion) => {
  const pull = open();
  await postReview(github, address(pull), report(pull, [], { skipped: [{ path: 'a.js', reason }] }), { failOn });
  expect(checksOf(pull)).toMatchObject([{ conclusion }]);
  expect(pull.comments[0]!.body.includes('incomplete')).toBe(conclusion !== 'success');
});

test('the check run fails for as long as an earlier finding is open', async () => {
  const pull = open();
  await post(pull, [finding(2)]);
  pull.push({ 'b.js': 'fine\n' });
  await post(pull, []);
  expect(checksOf(pull)).toMatchObject([{ conclusion: 'failure' }]);
  pull.push({ 'a.js': null });
  await post(pull, [], { fixed: (await earlier(pull)).findings.map(({ id }) => id) });
  expect(checksOf(pull)).toMatchObject([{ conclusion: 'success' }]);
  expect(pull.reviews).toHaveLength(1);
});

test('anchors that GitHub refuses go to the summary, and the rest stay inline', async () => {
  const pull = open({ 'huge.js': lines(21_000) });
  await post(pull, [finding(2), finding(30), finding(7, { path: 'huge.js' }), finding(8, { path: 'old.js' })]);
  expect(pull.reviews).toHaveLength(1);
  expect(pull.reviewComments).toMatchObject([{ line: 2 }]);
  for (const line of [30, 7, 8]) expect(pull.comments[0]!.body).toContain(`Why ${line} is wrong.`);

  const refused = open();
  hub.before = ({ line }) => (line.endsWith('/reviews') ? [422, { message: 'No' }] : undefined);
  await post(refused, [finding(2)]);
  expect(refused.comments[0]!.body).toContain('Why 2 is wrong.');
});

test.each(['before', 'after'] as const)('a crash %s any write neither drops nor doubles a comment', async (moment) => {
  for (let fatal = 1, crashed = true; crashed; fatal++) {
    const pull = open();
    await post(pull, [finding(2), finding(3)]);
    const fixed = (await earlier(pull)).findings.map(({ id }) => id);
    pull.comments.length = 0;
    pull.push({ 'a.js': lines(20).replace('line 2\nline 3', 'good\ngood') });
    const findings = [finding(9), finding(30), finding(12), outside(40)];

    const crash = new AbortController();
    let writes = 0;
    hub[moment] = (request: Logged): Json => {
      if (!isWrite(request) || ++writes !== fatal) return undefined;
      crash.abort();
      return moment === 'before' ? [500] : 'drop';
    };
    const dying = new GitHub({ apiUrl: hub.apiUrl, token: hub.issueToken(), fetch, signal: crash.signal });
    await post(pull, findings, { fixed }, dying).catch(() => {});
    crashed = crash.signal.aborted;
    hub[moment] = undefined;
    await post(pull, findings, { fixed });

    expect(pull.reviews).toHaveLength(2);
    expect(pull.reviewComments.map(({ body }) => body.split('**Fixed**').length - 1)).toEqual([1, 1, 0, 0]);
    expect(await titles(pull)).toEqual(['Fault 9', 'Fault 12', 'Fault 30', 'Fault 40']);
    expect([pull.comments.length, checksOf(pull).length]).toEqual([1, 1]);
    if (!crashed) expect(fatal).toBe(7);
  }
});

test("trusts no marker in another's comment, in a reply or in a model's text", async () => {
  const [source, pull] = [open(), open()];
  await post(source, [finding(2)]);
  const [summary, inline] = [source.comments[0]!.body, source.reviewComments[0]!.body];
  for (let at = 0; at < 120; at++) pull.addComment(hub.account('mallory'), summary);
  pull.addReviewComment(hub.account('mallory'), inline, { path: 'a.js', line: 2 });
  pull.addReviewComment(hub.account('github-actions[bot]'), inline, { path: 'a.js', line: 2, in_reply_to_id: 1 });
  pull.addComment(hub.account('github-actions[bot]'), `Another workflow quotes:\n${summary}`);
  expect(await earlier(pull)).toBeUndefined();

  await post(pull, [finding(2, { body: inline }), outside(40, { body: summary })], { summary });
  expect(await titles(pull)).toEqual(['Fault 2', 'Fault 40']);
  expect(pull.comments.filter(({ body }) => body === summary)).toHaveLength(120);
  expect(pull.comments).toHaveLength(122);
});

test('a flood of long findings fits within the limits, and every one is remembered', async () => {
  const pull = open({ 'a.js': lines(300) });
  const noise = (length: number) => crypto.getRandomValues(Buffer.alloc(length / 2)).toString('hex');
  const findings = Array.from({ length: 300 }, (_, at) => finding(at + 1, { body: noise(at ? 400 : 100_000) }));
  findings[0]!.suggestion = noise(100_000);
  const skipped = Array.from({ length: 3000 }, () => ({ path: noise(40), reason: 'lock_file' }));
  for (let run = 0; run < 2; run++) await post(pull, findings, { summary: noise(100_000), skipped });
  expect([pull.reviews.length, pull.reviewComments.length, pull.comments.length]).toEqual([1, 100, 1]);
  expect(pull.reviewComments[0]!.body).not.toContain('suggestion');
  expect(await titles(pull)).toHaveLength(300);
  expect(pull.comments[0]!.body).toContain('Fault 300');
});

test('a token with no right to check runs still posts, and a read-only one is refused', async () => {
  const pull = open();
  await expect(post(pull, [finding(2)], {}, connect(hub.issueToken('a[bot]', READ)))).rejects.toMatchObject({
    status: 403,
  });
  const result = await post(pull, [finding(2)], {}, connect(hub.issueToken('person')));
  expect(result).toMatchObject({ outcome: 'posted', hasCheck: false });
  expect(pull.reviewComments).toHaveLength(1);
});

test('writes nothing once the head has moved on', async () => {
  const pull = open();
  const stale = report(pull, [finding(2)]);
  pull.push({ 'b.js': 'new\n' });
  hub.requests.length = 0;
  expect(await postReview(github, address(pull), stale)).toEqual({ outcome: 'outdated' });
  expect(hub.requests.filter(isWrite)).toEqual([]);
});
