import { execFile, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { startGitHub } from './emulators/github/index.ts';
import { actionsJob, checkOut } from './support/github-job.ts';
import { obtainProgram } from './support/programs.ts';
import { finding, submit } from './support/review.ts';
import { script, startScriptedModel } from './support/scripted-model.ts';

const root = join(import.meta.dirname, '..');
const read = (path: string) => readFileSync(join(root, path), 'utf8');
const action = parse(read('action.yml'));
const gitlab = parse(read('examples/ci/gitlab-review.yml')).review;
const scratch = mkdtempSync(join(tmpdir(), 'bulkhead-action-'));
const actionPath = join(scratch, 'action');
const [hub, model] = await Promise.all([startGitHub(), startScriptedModel()]);
const [actionlint, shellcheck] = [await obtainProgram('actionlint'), await obtainProgram('shellcheck')];
const repository = hub.createRepository('acme/app', { 'app.js': 'good();\n' });
const HOSTILE = `"; touch a; ' $(touch b) \`touch c\` --sandbox=local`;

afterAll(async () => {
  await Promise.all([hub.close(), model.close()]);
  rmSync(scratch, { recursive: true });
});

const steps = script([submit([finding('app.js', 1, { severity: 'high', title: 'Bad call' })])]);

function bash(source: string, cwd: string, variables: object) {
  const env = { PATH: `${dirname(process.execPath)}:${process.env.PATH}`, ...model.env, ...variables };
  return new Promise<{ code: unknown; output: string }>((done) =>
    execFile('bash', ['--noprofile', '--norc', '-eo', 'pipefail', '-c', source], { cwd, env }, (error, out, err) =>
      done({ code: error?.code ?? 0, output: out + err }),
    ),
  );
}

/** A runner's copy of the Action has no `.git` and no `dist`. Its packages are the tests' own, to spare a download. */
async function buildAction() {
  const parts = ['bin', 'scripts', 'src', 'package.json', 'package-lock.json', 'tsconfig.json'];
  for (const part of parts) cpSync(join(root, part), join(actionPath, part), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(actionPath, 'node_modules'));
  const step = action.runs.steps.at(-2);
  expect(step['working-directory']).toBe('${{ github.action_path }}');
  expect(await bash(step.run, actionPath, { ...step.env, HOME: scratch })).toMatchObject({ code: 0 });
}

/** Runs the Action's last step as a runner would. */
function runAction({ folder, env }: ReturnType<typeof actionsJob>, given: Record<string, string>) {
  const values: Record<string, string> = { 'github.token': hub.issueToken() };
  const expand = (text = '') => text.replaceAll(/\$\{\{ (\S+) \}\}/g, (_, name) => values[name] ?? expect.fail(name));
  for (const [name, input] of Object.entries<{ default?: string }>(action.inputs))
    values[`inputs.${name}`] = given[name] ?? expand(input.default);
  const step = action.runs.steps.at(-1);
  const own = Object.fromEntries(Object.entries<string>(step.env).map(([name, value]) => [name, expand(value)]));
  return bash(expand(step.run), folder, { ...env, ...own, GITHUB_ACTION_PATH: actionPath });
}

test("the Action builds and posts a fork's review, and neither its inputs nor the pull request's text run as code", async () => {
  await buildAction();
  repository.isPrivate = true;
  const source = hub.createRepository('stranger/app', repository);
  const fields = { source, title: HOSTILE, body: HOSTILE, branch: '$(touch${IFS}d)' };
  const pull = hub.openPull(repository, { 'app.js': 'bad();\n' }, fields);
  const job = actionsJob(hub, scratch, pull);
  const instructions = `@/nowhere ${HOSTILE}\n${steps}`;
  expect(await runAction(job, { instructions, 'fail-on': 'high', 'max-cost': '2' })).toMatchObject({
    code: 2,
    output: expect.stringContaining('1 open finding'),
  });
  expect(pull.reviewComments).toMatchObject([{ line: 1, user: { login: 'github-actions[bot]' } }]);
  expect(JSON.stringify(model.requests.at(-1)!.body)).toContain('@/nowhere');
  const hostile = Object.fromEntries(['model', 'fail-on', 'max-cost', 'pull'].map((name) => [name, HOSTILE]));
  for (const inputs of [hostile, { 'second-pass': HOSTILE }])
    expect(await runAction(job, inputs)).toMatchObject({ code: 1 });
  expect(readdirSync(job.folder)).toEqual(['.git', 'app.js']);
}, 180_000);

test("the GitLab recipe's script reviews a merge request from a shallow checkout", async () => {
  repository.isPrivate = false;
  const pull = hub.openPull(repository, { 'app.js': 'worse();\n' });
  const { folder } = checkOut(scratch, pull, pull.head);
  // The recipe has no -m, so the scripted model takes its steps from the description.
  const merge = { CI_MERGE_REQUEST_DIFF_BASE_SHA: pull.baseSha, CI_MERGE_REQUEST_DESCRIPTION: steps };
  expect(await bash(gitlab.script.join('\n'), folder, { bulkhead: root, ...merge })).toEqual({
    code: gitlab.allow_failure.exit_codes,
    output: expect.stringContaining('Bad call'),
  });
});

test('no script holds an expression', () => {
  for (const { run = '' } of action.runs.steps) expect(run).not.toContain('${{');
});

test.skipIf(!actionlint || !shellcheck)(
  'actionlint and ShellCheck pass the Action, the workflow and the recipe',
  () => {
    const folder = join(scratch, 'lint');
    for (const path of ['.git', '.github/workflows']) mkdirSync(join(folder, path), { recursive: true });
    const write = (path: string, text: string) => writeFileSync(join(folder, path), text);
    write('action.yml', read('action.yml'));
    write('.github/workflows/review.yml', read('examples/ci/github-review.yml').replace('OWNER/bulkhead@COMMIT', './'));
    // actionlint reads only an Action's inputs, so its steps go into a workflow, and the recipe's with them.
    const inputs = Object.fromEntries(Object.keys(action.inputs).map((name) => [name, { type: 'string' }]));
    const all = [...action.runs.steps, { run: [...gitlab.before_script, ...gitlab.script].join('\n') }];
    const jobs = { steps: { 'runs-on': 'ubuntu-latest', steps: all } };
    write('.github/workflows/steps.yml', stringify({ on: { workflow_call: { inputs } }, jobs }));
    const { status, stdout } = spawnSync(actionlint!, ['-shellcheck', shellcheck!], { cwd: folder, encoding: 'utf8' });
    expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
  },
);
