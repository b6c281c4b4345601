import { Refusal } from './route.ts';
import type { Pull } from './state.ts';

const MAX_DIFF_FILES = 300;
const MAX_DIFF_LINES = 20_000;
const STATUSES: Record<string, string> = { A: 'added', D: 'removed', R: 'renamed', M: 'modified', T: 'changed' };

const diff = (pull: Pull, commit: string, options: string[], paths: string[] = []) =>
  pull.repository.git.git([
    '--literal-pathspecs',
    'diff',
    '-M',
    ...options,
    `${pull.baseSha}...${commit}`,
    '--',
    ...paths,
  ]);

export function changedFiles(pull: Pull, commit = pull.head) {
  const fields = diff(pull, commit, ['--name-status', '-z']).split('\0');
  const files = [];
  while (fields.length > 1) {
    const status = STATUSES[fields.shift()![0]!]!;
    const previous_filename = status === 'renamed' ? fields.shift() : undefined;
    files.push({ status, previous_filename, filename: fields.shift()! });
  }
  return files;
}

/** A file's hunks, unless there are too many lines for GitHub to show. */
export function patchOf(pull: Pull, file: ReturnType<typeof changedFiles>[number], commit = pull.head) {
  const text = diff(pull, commit, ['-U3'], [file.filename, file.previous_filename ?? file.filename]);
  return text.split('\n').length > MAX_DIFF_LINES ? undefined : (/^@@.*/ms.exec(text)?.[0] ?? '');
}

/** Moves each review comment on from one head to the pull request's new one, or outdates it if its lines changed. */
export function moveComments(pull: Pull, from: string) {
  for (const comment of pull.reviewComments.filter(({ line, commit_id }) => line && commit_id === from)) {
    const patch = pull.repository.git.git(['--literal-pathspecs', 'diff', '-U0', from, pull.head, '--', comment.path]);
    const first = comment.start_line ?? comment.line;
    let [shift, isOutdated] = [0, false];
    for (const [, start, removed = 1, added = 1] of patch.matchAll(/^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))?/gm)) {
      const last = +start! + Math.max(0, +removed - 1);
      if (last < first) shift += +added - +removed;
      else if (+start! + (+removed === 0 ? 1 : 0) <= comment.line) isOutdated = true;
    }
    const moved = { commit_id: pull.head, line: comment.line + shift, start_line: comment.start_line && first + shift };
    Object.assign(comment, isOutdated ? { line: null, start_line: null } : moved);
  }
}

export function wholeDiff(pull: Pull) {
  const tooLarge = (what: string) =>
    new Refusal(406, `Sorry, the diff exceeded the maximum number of ${what}.`, [
      { resource: 'PullRequest', field: 'diff', code: 'too_large' },
    ]);
  if (changedFiles(pull).length > MAX_DIFF_FILES) throw tooLarge(`files (${MAX_DIFF_FILES})`);
  const text = diff(pull, pull.head, []);
  if (text.split('\n').length > MAX_DIFF_LINES) throw tooLarge(`lines (${MAX_DIFF_LINES})`);
  return `${text}\n`;
}

export interface Anchor {
  path: string;
  line: number;
  side?: string;
  start_line?: number;
  start_side?: string;
}

/** GitHub's complaint about the first of these that is not on the diff of `commit`. */
export function faultOfAnchors(pull: Pull, commit: string, anchors: Anchor[]) {
  const files = changedFiles(pull, commit);
  for (const { path, line, side = 'RIGHT', start_line: start, start_side } of anchors) {
    const file = files.find(({ filename }) => filename === path);
    if (!file) return 'Path could not be resolved';
    const patch = patchOf(pull, file, commit);
    if (patch === undefined) return `Diff entry ${path} diff is too large`;
    const header = side === 'LEFT' ? /^@@ -(\d+)(?:,(\d+))?/gm : /^@@ \S+ \+(\d+)(?:,(\d+))?/gm;
    const hunks = Array.from(patch.matchAll(header), ([, from, count = 1]) => [+from!, +from! + +count] as const);
    const hunk = hunks.find(([from, end]) => line >= from && line < end);
    if (!hunk) return 'Pull request review thread line must be part of the diff';
    if (start === undefined) continue;
    if (!start_side) return 'Pull request review thread start side must be given';
    if (start >= line) return 'Pull request review thread start line must precede the end line.';
    if (start < hunk[0]) return 'Pull request review thread start line must be part of the same hunk as the line.';
  }
  return undefined;
}
