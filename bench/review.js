import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { parsePatch } from 'diff';
import { openReviews } from '../dist/control-plane/single-review.js';
import { cli } from '../test/support/cli.ts';
import { GIT_ENV, TestRepository } from '../test/support/git-server.ts';
import { submit } from '../test/support/review.ts';
import { script, startScriptedModel } from '../test/support/scripted-model.ts';
import { MODEL } from '../test/support/server.ts';
import { ratio, shown, timed } from './support/figures.js';
import { pathOfFile, run, scratchFolder, writeMadeUpTree } from './support/files.js';

const COMMITS = 50;
const MADE_UP_FILES = 2000;
const CHANGED_FILES = [10, 1000];
const ROUNDS = 5;
/** A model that answers at once, and whose time is counted as ours. */
const message = script([submit()]);

/** Each line that was added or removed, with its number. */
function changedLines(hunks) {
  return hunks.flatMap(({ oldStart, newStart, lines }) =>
    lines.flatMap((line) => {
      const place = line[0] === '+' ? newStart : oldStart;
      if (line[0] === ' ' || line[0] === '-') oldStart++;
      if (line[0] === ' ' || line[0] === '+') newStart++;
      return /^[+-]/.test(line) ? `${place} ${line}` : [];
    }),
  );
}

/** Throws unless the files, their counts and their lines are those of `git diff`, as another parser reads it. */
async function compare(folder, { base, head, files }) {
  const diff = (...flags) =>
    run(folder, 'git', 'diff', '--no-ext-diff', '--no-textconv', ...flags, `${base}...${head}`);
  const listed = (await diff('--numstat', '-z')).matchAll(/([\d-]+)\t([\d-]+)\t(?:\0([^\0]+)\0)?([^\0]+)\0/g);
  const theirs = Array.from(listed, ([, added, removed, oldPath, path]) => [oldPath, path, added, removed]);
  const ours = files.map(({ oldPath, path, kind, additions, deletions }) =>
    kind === 'binary' ? [oldPath, path, '-', '-'] : [oldPath, path, String(additions), String(deletions)],
  );
  assert.deepEqual(ours, theirs, `The files of ${head} differ`);

  const unkept = new Set(files.filter(({ tooLarge }) => tooLarge).map(({ path }) => path));
  const expected = parsePatch(await diff()).flatMap(({ oldFileName, newFileName, hunks }) => {
    const path = (newFileName === '/dev/null' ? oldFileName : newFileName)?.slice(2);
    return unkept.has(path) ? [] : changedLines(hunks).map((line) => `${path} ${line}`);
  });
  const lines = files.flatMap(({ path, hunks }) => changedLines(hunks).map((line) => `${path} ${line}`));
  assert.deepEqual(lines, expected, `The lines of ${head} differ`);
  return lines.length;
}

const at = (samples, part) => samples.toSorted((a, b) => a - b)[Math.ceil(part * samples.length) - 1];

/** Each change is reviewed by a process of its own, and by a runtime that is running but has no file of it yet. */
async function measure(model, folder, changes) {
  const times = { command: [], engine: [], git: [] };
  const totals = { files: 0, lines: 0 };
  for (const [base, head] of changes) {
    const args = ['review', '--base', base, '--head', head, '--model', MODEL, '-m', message];
    const command = await timed(() => cli(args, { cwd: folder, env: model.env }));
    assert.equal(command.result.code, 0, command.result.stderr);

    await using cleanUp = new AsyncDisposableStack();
    const review = await openReviews(model.env, { model: MODEL }, cleanUp);
    const request = { source: { folder, env: GIT_ENV }, base, head, message, signal: new AbortController().signal };
    const engine = await timed(() => review(request));
    totals.files += engine.result.change.files.length;
    totals.lines += await compare(folder, engine.result.change);

    using copy = scratchFolder();
    const script = 'git diff "$0...$1" >"$2/diff" && git archive "$1" | tar -xC "$2"';
    const git = await timed(() => run(folder, 'sh', '-c', script, base, head, copy.path));
    for (const [name, { ms }] of Object.entries({ command, engine, git })) times[name].push(ms);
    model.requests.length = 0;
  }
  return {
    Reviews: changes.length,
    'Files that agree': totals.files,
    'Lines that agree': totals.lines,
    'Engine ms': at(times.engine, 0.5),
    'Engine p90': at(times.engine, 0.9),
    'Command ms': at(times.command, 0.5),
    '`git diff` and a copy, ms': at(times.git, 0.5),
    Ratio: ratio(at(times.engine, 0.5), at(times.git, 0.5)),
  };
}

/** What a review costs apart from the model, and whether its change is git's own. */
export async function* review({ repoPath }) {
  await using cleanUp = new AsyncDisposableStack();
  const model = cleanUp.adopt(await startScriptedModel(), (started) => started.close());
  if (repoPath) {
    const log = await run(repoPath, 'git', 'log', '--min-parents=1', `-${COMMITS}`, '--format=%H %P');
    const changes = Array.from(log.matchAll(/^(\w+) (\w+)/gm), ([, commit, parent]) => [parent, commit]);
    const size = (await run(repoPath, 'git', 'ls-tree', '-r', 'HEAD')).split('\n').length - 1;
    yield { Change: `Each real commit, in ${shown(size)} files`, ...(await measure(model, repoPath, changes)) };
  } else console.warn('SKIPPING the real repository. Give its path with --repo.\n');

  const madeUp = new TestRepository(cleanUp.use(scratchFolder()).path);
  writeMadeUpTree(madeUp.folder, MADE_UP_FILES);
  madeUp.git(['config', 'gc.auto', '0']);
  let base = madeUp.commit({});
  for (const count of CHANGED_FILES) {
    for (let n = 0; n < count; n++) appendFileSync(join(madeUp.folder, pathOfFile(n)), `// One of ${count}\n`);
    const head = madeUp.commit({});
    madeUp.git(['repack', '-adq']);
    const figures = await measure(model, madeUp.folder, Array(ROUNDS).fill([base, head]));
    yield { Change: `${shown(count)} of ${shown(MADE_UP_FILES)} made-up files`, ...figures };
    base = head;
  }
}
