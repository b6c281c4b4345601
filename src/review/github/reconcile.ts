import { hash } from 'node:crypto';
import { isAtLeast, type Finding, type ReviewReport } from '../../protocol/reviews.ts';
import { isOpen, type Known } from './earlier.ts';
import { clip } from './markdown.ts';
import type { Recorded } from './markers.ts';

const MAX_TITLE_LENGTH = 200;
const MAX_CODE_LENGTH = 600;
/** A model that is asked twice may put the same finding a line or two off. */
const NEARBY_LINES = 2;

export interface Reported {
  finding: Recorded;
  inline: boolean;
}

export interface Reconciled {
  /** Names the report. */
  key: string;
  /** Findings that the pull request does not have yet. */
  fresh: Reported[];
  /** All that it has, as they should now be. Those that stay as they were are the same objects. */
  known: Known[];
}

const digest = (...values: unknown[]): string => hash('sha256', JSON.stringify(values)).slice(0, 8);

/** Whole lines only, since the next review looks for them in the file. */
function firstLines(code: string | undefined): string | undefined {
  if (code === undefined || code.length <= MAX_CODE_LENGTH) return code;
  return code.slice(0, Math.max(0, code.lastIndexOf('\n', MAX_CODE_LENGTH))) || undefined;
}

function record({ inline, ...given }: Finding, at: number, head: string, key: string): Reported {
  const texts = { title: clip(given.title, MAX_TITLE_LENGTH), code: firstLines(given.code) };
  const proposed = given.suggestion?.replaceAll('\r\n', '\n');
  const suggestion = proposed === given.code ? undefined : proposed;
  return { inline, finding: { ...given, ...texts, suggestion, id: digest(key, at), head, report: key } };
}

/** How many lines lie between the two, if it is known where the earlier one now is. */
function gap({ finding: old, comment }: Known, { line, endLine = line, head }: Recorded): number | undefined {
  const oldEnd = old.endLine ?? old.line;
  const end = old.head === head ? oldEnd : comment?.commit_id === head && comment.line;
  if (typeof end !== 'number') return undefined;
  return Math.max(0, line - end, end - (oldEnd - old.line) - endLine);
}

const words = (text = ''): string => text.replaceAll(/\s+/g, ' ').trim();
const sameCode = (a: Recorded, b: Recorded): boolean => words(a.code) !== '' && words(a.code) === words(b.code);
const sameTitle = (a: Recorded, b: Recorded): boolean => words(a.title.toLowerCase()) === words(b.title.toLowerCase());

/** A graver finding under another title has something new to say. */
const isNoWorse = (old: Recorded, next: Recorded): boolean => isAtLeast(old.severity, next.severity);

/** The ways in which a finding repeats an earlier one in its file, the surest first. */
const LIKENESSES: ((old: Recorded, next: Recorded, gap: number | undefined) => boolean)[] = [
  (old, next) => old.id === next.id,
  (old, next, lines) => sameCode(old, next) && sameTitle(old, next) && lines === 0,
  // Where GitHub shows the earlier one somewhere else, this is the same mistake made again.
  (old, next, lines = 0) => sameCode(old, next) && sameTitle(old, next) && lines === 0,
  (old, next, lines = 0) => sameCode(old, next) && isNoWorse(old, next) && lines === 0,
  (old, next, lines = 0) => sameTitle(old, next) && lines <= NEARBY_LINES,
  // The same commit was reviewed twice, as after a crash.
  (old, next, lines) => old.head === next.head && next.line > 0 && isNoWorse(old, next) && lines === 0,
];

/** Pairs each earlier finding with at most one of the report's. */
function pair(open: Known[], reported: Reported[], pathNow: (path: string) => string): Map<Known, Reported> {
  const pairs = new Map<Known, Reported>();
  const unpaired = new Set(reported);
  const byPath = Map.groupBy(open, ({ finding }) => pathNow(finding.path));
  for (const isAlike of LIKENESSES) {
    for (const next of unpaired) {
      const old = byPath
        .get(next.finding.path)
        ?.find((one) => !pairs.has(one) && isAlike(one.finding, next.finding, gap(one, next.finding)));
      if (!old) continue;
      pairs.set(old, next);
      unpaired.delete(next);
    }
  }
  return pairs;
}

/** Sets a report beside what the pull request has. Once a report is posted, nothing in it is fresh any more. */
export function reconcile(known: Known[], report: ReviewReport): Reconciled {
  const { head, findings, files } = report;
  // By value, since a report that was stored may come back with its keys in another order.
  const key = digest(head, ...findings.map(({ path, line, title, body }) => [path, line, title, body]));
  const reported = findings.map((finding, at) => record(finding, at, head, key));
  const fixed = new Set(report.fixed);
  const paths = new Map(files.flatMap(({ path, oldPath }) => (oldPath ? [[oldPath, path]] : [])));
  for (const { path } of files) paths.delete(path);
  const pathNow = (path: string): string => paths.get(path) ?? path;
  const open = known.filter((one) => isOpen(one) && !fixed.has(one.finding.id));
  const pairs = pair(open, reported, pathNow);

  function update(one: Known): Known {
    const { finding, comment } = one;
    if (isOpen(one) && fixed.has(finding.id)) return { comment, finding: { ...finding, fixedIn: head } };
    const again = pairs.get(one)?.finding;
    if (!again) return one;
    const { path, line, endLine, code } = again;
    // A milder finding on the same line must not take a grave one past the gate.
    const { severity } = isNoWorse(finding, again) ? finding : again;
    // GitHub follows a line that only moves, so its comment needs no edit.
    if (comment?.line && path === finding.path && code === finding.code && severity === finding.severity) return one;
    return { comment, finding: { ...finding, path, line, endLine, code, severity, head } };
  }

  const repeats = new Set(pairs.values());
  return { key, fresh: reported.filter((one) => !repeats.has(one)), known: known.map(update) };
}
