import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test } from 'vitest';
import { READ, startGitHub } from './emulators/github/index.ts';
import type { Pull } from './emulators/github/state.ts';
import { cli, startCli } from './support/cli.ts';
import { actionsJob, checkOut } from './support/github-job.ts';
import { submit } from './support/review.ts';
import { script, startScriptedModel } from './support/scripted-model.ts';
import { MODEL } from './support/server.ts';

const scratch = mkdtempSync(join(tmpdir(), 'bulkhead-post-'));
const [hub, model] = await Promise.all([startGitHub(), startScriptedModel()]);
const lines = (count: number) => Array.from({ length: count }, (_, at) => `line(${at + 1});\n`).join('');
const repository = hub.createRepository('acme/app', { 'app.js': lines(60), 'caller.js': lines(5) });
repository.isPrivate = true;
const faulty = lines(60).replace('line(10)', 'leak()').replace('line(40)', 'crash()');

afterEach(() => void (hub.after = undefined));
afterAll(async () => {
  await Promise.all([hub.close(), model.close()]);
  rmSync(scratch, { recursive: true });
});

const finding = (path: string, line: number, title: string, rest = {}) => ({
  path,
  line,
  severity: 'high',
  title,
  body: `About ${title}`,
  ...rest,
});
const submitting = (findings: object[]) => ['review', `--model=${MODEL}`, '-m', script([submit(findings)])];

function start(pull: Pull, findings: object[], { token = hub.issueToken(), event = 'pull_request_target' } = {}) {
  const { folder, env } = actionsJob(hub, scratch, pull, event);
  // A process that is killed leaves its scratch folders behind.
  const all = { ...model.env, ...env, GITHUB_TOKEN: token, TMPDIR: scratch };
  model.requests.length = 0;
  return { ...startCli([...submitting(findings), '--post', '--fail-on', 'high'], { cwd: folder, env: all }), env };
}

const shown = () => JSON.stringify(model.requests.map(({ body }) => body));
const checksOf = (pull: Pull) => repository.checkRuns.filter(({ head_sha }) => head_sha === pull.head);
const states = (pull: Pull) => pull.reviewComments.map(({ body }) => (body.includes('**Fixed**') ? 'fixed' : 'open'));

test('open, review, push and review again: nothing is repeated, and what was fixed is marked', async () => {
  const pull = hub.openPull(repository, { 'app.js': faulty, 'once.js': 'seenOnce();\n' });
  const first = await start(pull, [
    finding('app.js', 10, 'Leak', { body: 'Tell @octocat' }),
    finding('app.js', 40, 'Crash', { suggestion: 'line(40);\n' }),
    finding('caller.js', 2, 'Caller breaks', { severity: 'low' }),
    finding('missing.js', 999, 'Nowhere', { severity: 'low' }),
  ]).result;
  expect(first).toMatchObject({ code: 2, stderr: expect.stringContaining(pull.comments[0]!.html_url) });
  expect(pull.reviewComments).toMatchObject([{ line: 10 }, { line: 40 }]);
  expect(pull.reviewComments[0]!.body).not.toContain('@octocat');
  expect(pull.comments[0]!.body).toMatch(/About Caller breaks.*About Nowhere/s);

  // As GitHub applies a suggestion.
  const { body, line } = pull.reviewComments[1]!;
  const applied = faulty.split('\n').with(line - 1, /```suggestion\n(.*)\n```/s.exec(body)![1]!);
  expect(applied.join('\n')).toBe(faulty.replace('crash()', 'line(40)'));

  pull.push({ 'app.js': `added();\n${applied.join('\n')}` });
  const second = await start(pull, [finding('app.js', 11, 'It leaks'), finding('app.js', 1, 'Added')]).result;
  expect(second.code).toBe(2);
  expect(shown()).toContain('added()');
  expect(shown()).not.toContain('seenOnce');
  expect(pull.reviewComments).toMatchObject([{ line: 11 }, { line: null }, { line: 1 }]);
  expect(states(pull)).toEqual(['open', 'fixed', 'open']);
  expect(pull.comments).toMatchObject([{ body: expect.stringContaining('4 open findings') }]);

  // The job is run again. No model is called, and it fails as before.
  const summary = pull.comments[0]!.body;
  expect((await start(pull, []).result).code).toBe(2);
  expect(model.requests).toEqual([]);
  expect([pull.reviews.length, checksOf(pull).length]).toEqual([2, 1]);
  expect(pull.comments[0]!.body.split('<sub>')[0]).toBe(summary.split('<sub>')[0]);
});

test('after a force-push onto a newer base, only what the author changed is new', async () => {
  const pull = hub.openPull(repository, { 'app.js': faulty });
  await start(pull, [finding('app.js', 10, 'Leak'), finding('app.js', 40, 'Crash')]).result;
  repository.git.commit({ 'upstream.js': 'fromUpstream();\n' });
  pull.forcePush({ 'app.js': `\n\n${faulty.replace('crash()', 'fine()')}` });
  await start(pull, [finding('app.js', 12, 'Leak')]).result;
  expect(shown()).toContain('fine()');
  expect(shown()).not.toContain('fromUpstream');
  expect(states(pull)).toEqual(['open', 'fixed']);
  expect([pull.reviews.length, pull.comments.length]).toEqual([1, 1]);
});

test("a fork's review is posted, or with a read-only token shown in the job", async () => {
  const source = hub.createRepository('stranger/app', repository);
  const pull = hub.openPull(repository, { 'a, b.js': 'leak();\n' }, { source });
  const findings = [finding('a, b.js', 1, 'Leak: 100%', { severity: 'medium', body: 'One\n::error::two' })];
  const readOnly = start(pull, findings, { token: hub.issueToken(undefined, READ), event: 'pull_request' });
  const { code, stderr } = await readOnly.result;
  expect(code).toBe(0);
  expect(stderr.split('\n').filter((line) => line.startsWith('::'))).toEqual([
    expect.stringMatching(/^::warning title=The review was not posted::.*pull_requests=write/),
    '::warning file=a%2C b.js,line=1,endLine=1,title=Leak%3A 100%25::One%0A::error::two',
  ]);
  expect(readFileSync(readOnly.env.GITHUB_STEP_SUMMARY, 'utf8')).toContain('`a, b.js:1` · Leak: 100%');
  expect(pull.comments).toEqual([]);

  expect((await start(pull, findings).result).code).toBe(0);
  expect(pull.reviewComments).toMatchObject([{ path: 'a, b.js', line: 1, commit_id: pull.head }]);
  expect(checksOf(pull)).toMatchObject([{ conclusion: 'neutral' }]);
});

test('a change of 400 files, whose diff GitHub refuses, gets one review', async () => {
  const paths = Array.from({ length: 400 }, (_, at) => `many/${at}.js`);
  const pull = hub.openPull(repository, Object.fromEntries(paths.map((path) => [path, `// ${path}\n`])));
  const headers = { authorization: `Bearer ${hub.issueToken()}`, accept: 'application/vnd.github.diff' };
  expect((await fetch(`${hub.apiUrl}/repos/acme/app/pulls/${pull.number}`, { headers })).status).toBe(406);
  const findings = paths.slice(-130).map((path) => finding(path, 1, `Fault in ${path}`));
  expect((await start(pull, findings).result).code).toBe(2);
  for (const path of paths) expect(shown()).toContain(`// ${path}`);
  expect([pull.reviews.length, pull.reviewComments.length]).toEqual([1, 100]);
  for (const { title } of findings) expect(pull.comments[0]!.body).toContain(title);
});

test.each(['/reviews', '/comments'])('SIGKILL once POST %s has taken effect, then a second run', async (path) => {
  const pull = hub.openPull(repository, { 'app.js': faulty, [`killed${path}`]: '' });
  const findings = (word: string) => [finding('app.js', 10, `${word} leak`), finding('caller.js', 2, `${word} break`)];
  const { child, result } = start(pull, findings('A'));
  hub.after = ({ line }) => {
    if (!line.startsWith('POST') || !line.endsWith(path)) return undefined;
    child.kill('SIGKILL');
    return 'drop';
  };
  expect((await result).code).toBeNull();
  expect([pull.reviews.length, checksOf(pull).length]).toEqual([1, 0]);
  hub.after = undefined;
  expect((await start(pull, findings('Reworded')).result).code).toBe(2);
  expect([pull.reviews.length, pull.reviewComments.length]).toEqual([1, 1]);
  expect(pull.comments).toMatchObject([{ body: expect.stringMatching(/2 open findings.*A leak.* break/s) }]);
  expect(checksOf(pull)).toMatchObject([{ conclusion: 'failure' }]);
});

test('a person posts from a checkout, and a lost answer doubles nothing', async () => {
  const pull = hub.openPull(repository, { 'app.js': faulty });
  const { folder: cwd } = checkOut(scratch, pull, 'main');
  const env = { ...model.env, GITHUB_SERVER_URL: hub.url, GH_TOKEN: `${hub.issueToken('person')}\n` };
  hub.after = ({ line }) => (line.endsWith('/reviews') ? 'drop' : undefined);
  const result = await cli([...submitting([finding('app.js', 10, 'Leak')]), '--pull', `${pull.number}`], { cwd, env });
  expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('no check run') });
  expect([pull.reviewComments.length, pull.comments.length]).toEqual([1, 1]);
});

test.each([
  [['--post'], {}, '--pull NUMBER'],
  [['--pull', '1'], { GITHUB_TOKEN: '' }, 'needs a token in GITHUB_TOKEN'],
  [['--pull', '1'], { GITHUB_TOKEN: 'expired' }, 'Bad credentials'],
  [['--pull', '999'], {}, '404'],
])('%j with %j is refused before a model is called', async (args, variables, reason) => {
  const { folder: cwd } = checkOut(scratch, { repository }, 'main');
  const env = { ...model.env, GITHUB_SERVER_URL: hub.url, GITHUB_TOKEN: hub.issueToken(), ...variables };
  model.requests.length = 0;
  const result = await cli([...submitting([]), ...args], { cwd, env });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
  expect(model.requests).toEqual([]);
});
