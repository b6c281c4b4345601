import type { Rules } from './rules.ts';
import type { ChangedFile, Hunk } from './types.ts';

const MAX_LINE_LENGTH = 1000;
/** A file takes some of a reviewer's attention, however small its diff. */
const FILE_COST = 300;

/** What one reviewer is given. */
export interface Share {
  paths: string[];
  diff: string;
}

/** A name can hold anything but NUL, so one that could pass for more than a name is quoted. */
export const showName = (path: string): string =>
  /[\p{C}\p{Zl}\p{Zp}"]|^\s|\s$/u.test(path) ? JSON.stringify(path) : path;

export function describeFile({ path, oldPath, status, kind, oldMode, newMode }: ChangedFile): string {
  const notes = [
    oldPath === undefined ? status : `renamed from ${showName(oldPath)}`,
    kind !== 'text' && kind,
    oldMode !== newMode && status !== 'added' && status !== 'deleted' && `mode ${oldMode} to ${newMode}`,
  ];
  return `${showName(path)} (${notes.filter(Boolean).join(', ')})`;
}

/** With the head's line numbers, since models miscount from a hunk's header. */
function* numbered(hunks: Hunk[]): Generator<string> {
  for (const { oldStart, oldLines, newStart, newLines, lines } of hunks) {
    yield `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@\n`;
    let number = newStart;
    for (const line of lines) {
      const text = line.slice(1, MAX_LINE_LENGTH).replace(/\r$/, '').toWellFormed();
      const rest = line.length > MAX_LINE_LENGTH ? ' [the line goes on]' : '';
      yield `${(line[0] === '+' || line[0] === ' ' ? String(number++) : '').padStart(5)} ${line[0]} ${text}${rest}\n`;
    }
  }
}

/** A file's diff, in pieces that each fit one reviewer. */
function piecesOf(file: ChangedFile, room: number): string[] {
  const heading = `File: ${describeFile(file)}\n`;
  const pieces = [heading + (file.kind === 'binary' || file.tooLarge ? '[no diff is shown]\n' : '')];
  for (const line of numbered(file.hunks)) {
    if (pieces.at(-1)!.length + line.length > room) pieces.push(`${heading}(Another reviewer has the start.)\n`);
    pieces[pieces.length - 1] += line;
  }
  return pieces;
}

const sizeOf = ({ hunks }: ChangedFile): number =>
  hunks
    .flatMap(({ lines }) => lines)
    .reduce((sum, line) => sum + Math.min(line.length, MAX_LINE_LENGTH) + 8, FILE_COST);

/** The largest files are the first to go, so that one of them cannot crowd out all the others. */
function affordable(files: ChangedFile[], budget: number): Set<ChangedFile> {
  const bySize = files.map((file) => ({ file, size: sizeOf(file) })).sort((a, b) => a.size - b.size);
  return new Set(bySize.filter(({ size }) => (budget -= size) >= 0).map(({ file }) => file));
}

/** Where room is short, it is enough to know of a deleted file that it is gone. */
function abridged(files: ChangedFile[], budget: number): ChangedFile[] {
  const fits = files.reduce((sum, file) => sum + sizeOf(file), 0) <= budget;
  const isCut = ({ status, tooLarge }: ChangedFile) => status === 'deleted' && (tooLarge || !fits);
  return files.map((file) => (isCut(file) ? { ...file, hunks: [], tooLarge: true } : file));
}

/** Neighbouring paths go to the same reviewer. A file is either reviewed whole or left out. */
export function splitChange(
  given: ChangedFile[],
  { reviewers, reviewerKb }: Pick<Rules, 'reviewers' | 'reviewerKb'>,
): { shares: Share[]; leftOut: string[] } {
  const room = reviewerKb * 1024;
  const files = abridged(given, reviewers * room);
  const admitted = affordable(files, reviewers * room);
  const shares: Share[] = [];
  const leftOut: string[] = [];
  let used: number[] = [];
  for (const file of files) {
    const pieces = admitted.has(file) ? piecesOf(file, room - FILE_COST) : [];
    const trial = [...used];
    const places = pieces.map(({ length }) => {
      const fitting = trial.findLastIndex((size) => size + length + FILE_COST <= room);
      const place = fitting < 0 ? trial.push(0) - 1 : fitting;
      trial[place]! += length + FILE_COST;
      return place;
    });
    if (pieces.length === 0 || trial.length > reviewers) {
      leftOut.push(file.path);
      continue;
    }
    used = trial;
    for (const [at, place] of places.entries()) {
      const share = (shares[place] ??= { paths: [], diff: '' });
      if (share.paths.at(-1) !== file.path) share.paths.push(file.path);
      share.diff += `${pieces[at]}\n`;
    }
  }
  return { shares, leftOut };
}
