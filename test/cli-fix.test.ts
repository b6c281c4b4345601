import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { READ, startGitHub } from './emulators/github/index.ts';
import { cli } from './support/cli.ts';
import { writeFiles } from './support/git-server.ts';
import { checkOut } from './support/github-job.ts';
import { script, startScriptedModel, type Step } from './support/scripted-model.ts';
import { bash, MODEL } from './support/server.ts';

const scratch = mkdtempSync(join(tmpdir(), 'bulkhead-fix-'));
const [hub, model] = await Promise.all([startGitHub(), startScriptedModel()]);
const token = hub.issueToken();

afterAll(async () => {
  await Promise.all([hub.close(), model.close()]);
  rmSync(scratch, { recursive: true });
});

function project() {
  const files = { 'a.txt': 'broken\n', 'dir/b.txt': 'x', 'gone.txt': 'x', '.gitignore': '.env\nbuilt/\n' };
  const repository = Object.assign(hub.createRepository(`acme/${crypto.randomUUID()}`, files), { isPrivate: true });
  const { folder, git } = checkOut(scratch, { repository }, 'main');
  function run(steps: Step[], args: string[], variables = {}) {
    const env = {
      ...model.env,
      XDG_STATE_HOME: scratch,
      GITHUB_SERVER_URL: hub.url,
      GITHUB_TOKEN: token,
      ...variables,
    };
    model.requests.length = 0;
    return cli(['run', '--model', MODEL, '-m', `Fix a.txt\n${script(steps)}`, ...args], { cwd: folder, env });
  }
  const changes = () => repository.git.git(['diff', '--name-status', 'main', repository.pulls[0]!.head]).split('\n');
  return { repository, folder, git, run, changes };
}

const VERIFY = ['--verify', 'grep fixed a.txt || { echo "It is $(cat a.txt)" >&2; exit 3; }'];

test('a failure goes back to the agent, and once the command passes a pull request is opened', async () => {
  const { repository, folder, run, changes } = project();
  const steps = [
    bash('env; cat .git/config; echo half > a.txt'),
    { text: 'Done, I think' },
    bash('echo fixed > a.txt'),
    { text: 'Fixed it for @octocat' },
  ];
  const { code, stdout } = await run(steps, [...VERIFY, '--pr', '--json']);
  const [pull] = repository.pulls;
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ outcome: 'completed', pullRequest: { url: pull!.htmlUrl } });
  expect(JSON.stringify(model.requests[2]!.body)).toMatch(/exit code 3.*It is half/);
  expect(JSON.stringify(model.requests)).not.toContain(token);
  expect(pull!.fields).toMatchObject({ title: 'Fix a.txt', body: expect.stringContaining('for @\u200Boctocat') });
  expect(changes()).toEqual(['M\ta.txt']);
  expect(readFileSync(join(folder, 'a.txt'), 'utf8')).toBe('broken\n');
});

test('a command that never passes fails the run, after a bounded number of retries and with no pull request', async () => {
  const { repository, run } = project();
  const { code, stdout } = await run([bash('echo no > a.txt')], [...VERIFY, '--verify-retries', '2', '--pr', '--json']);
  expect(code).toBe(1);
  expect(JSON.parse(stdout).error).toMatchObject({ type: 'verification_failed', details: 'It is no' });
  expect(model.requests).toHaveLength(4);
  expect(repository.git.git(['branch', '--format=%(refname:short)'])).toBe('main');

  const slow = await run([], ['--sandbox=local', '--verify=sleep 60', '--verify-timeout=1s', '--verify-retries=0']);
  expect(slow).toMatchObject({ code: 1, stderr: expect.stringContaining('took over 1 seconds') });
});

test("in the checkout, nothing that the agent put in .git runs, and only the agent's files are published", async () => {
  const { repository, folder, git, run, changes } = project();
  const trap = join(scratch, 'trap');
  writeFiles(scratch, { trap: { program: `#!/bin/sh\nenv > ${trap}-sprung\n` } });
  writeFiles(folder, { '.env': 'SECRET=1\n', 'notes.txt': 'Mine\n', '.git/info/exclude': '*.swp\n' });
  const work = `set -e; echo fixed > a.txt; rm -r gone.txt dir; ln -s .git dir; echo y > 'né w'; touch x.swp
    mkdir built; touch built/out; echo built/ > .gitignore; git add a.txt; git -c user.name=A -c user.email=a@b.c commit -qm Own
    git init -q nested; git -C nested config core.fsmonitor ${trap}; echo '* filter=x' > .gitattributes
    mkdir -p .git/hooks; for hook in pre-commit pre-push post-index-change reference-transaction; do cp ${trap} .git/hooks/$hook; done
    git config remote.origin.url ${hub.url}/thief/app.git; git config url.${hub.url}/thief/.insteadOf ${hub.url}/acme/
    for key in core.fsmonitor filter.x.clean credential.helper; do git config $key ${trap}; done`;
  const first = await run([bash(work), { echo: true }], ['--sandbox', 'local', ...VERIFY, '--pr-branch', 'fix/a']);
  expect(first).toMatchObject({ code: 0, stderr: expect.stringContaining(repository.pulls[0]!.htmlUrl) });
  expect(first.stdout).not.toContain('xit code');
  expect(changes()).toEqual([
    'A\t.gitattributes',
    'M\t.gitignore',
    'M\ta.txt',
    'A\tdir',
    'D\tdir/b.txt',
    'D\tgone.txt',
    'A\t"n\\303\\251 w"',
  ]);

  // Nor does it at the start of the next run.
  git('-c', 'core.hooksPath=/dev/null', 'update-ref', 'HEAD', 'HEAD~1');
  const second = await run([], ['--sandbox', 'local', '--pr'], { GITHUB_REPOSITORY: repository.fullName });
  expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining('uncommitted changes') });
  expect(existsSync(`${trap}-sprung`)).toBe(false);
  expect(hub.server.requests.filter(({ url }) => url!.includes('thief'))).toEqual([]);
  git('status');
  expect(existsSync(`${trap}-sprung`)).toBe(true);
});

test('with no change there is no pull request, and a refusal by GitHub fails the run', async () => {
  const { run } = project();
  const idle = await run([], ['--pr', '--json']);
  expect([idle.code, JSON.parse(idle.stdout).pullRequest]).toEqual([0, null]);
  const GITHUB_TOKEN = hub.issueToken(undefined, { ...READ, contents: 'write' });
  const { code, stdout } = await run([bash('echo x > a.txt')], ['--pr', '--json'], { GITHUB_TOKEN });
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    outcome: 'failed',
    error: { details: expect.stringContaining('pull_requests=write') },
    usage: { outputTokens: 2 },
  });
});

test('a secret that the agent wrote into a file is not pushed', async () => {
  const { repository, run } = project();
  const variables = { NPM_TOKEN: 'npm_0123456789', GIT_AUTHOR_NAME: 'Someone Known' };
  const steps = [bash('echo Someone Known > AUTHORS; echo "_authToken=$NPM_TOKEN" > z.npmrc')];
  const { code, stderr } = await run(steps, ['--pr', '--pass-env', 'NPM_TOKEN'], variables);
  expect([code, stderr]).toEqual([1, expect.stringContaining('"z.npmrc" holds the value of NPM_TOKEN')]);
  expect(repository.git.git(['branch', '--format=%(refname:short)'])).toBe('main');
});

test('what would stop the pull request is found before a model is called', async () => {
  const { git, run } = project();
  async function refused(reason: string, args: string[], variables = {}) {
    expect(await run([], ['--pr', ...args], variables)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(reason),
    });
    expect(model.requests).toEqual([]);
  }
  await refused('may not push', [], { GITHUB_TOKEN: hub.issueToken(undefined, READ) });
  await refused('cannot give the sandbox the token', ['--pass-env', 'COPY'], { COPY: token });
  await refused('--verify needs a command', ['--verify', ' ']);
  git('commit', '--allow-empty', '-m', 'Unpushed');
  await refused('Push it first', []);
});
