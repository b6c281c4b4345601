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
    const patch = diff(pull, commit, ['-U3'], [path, file.previous_filename ?? path]);
    if (patch.split('\n').length > MAX_DIFF_LINES) return `Diff entry ${path} diff is too large`;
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
