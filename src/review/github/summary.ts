import { missedPaths, Severity, SKIP_REASONS, type ReviewReport, type Skipped } from '../../protocol/reviews.ts';
import { count, whyIncomplete } from '../formats/text.ts';
import { isOpen, type Known } from './earlier.ts';
import { SEVERITY_LABELS } from './inline.ts';
import { clip, codeBlock, inlineCode, MAX_BODY_LENGTH, safeLine, safeMarkdown } from './markdown.ts';
import { summaryMarker, type Recorded, type Summary } from './markers.ts';

const MAX_TEXT_LENGTH = 6000;
const MAX_PATH_LENGTH = 300;
const MAX_SKIPPED_SHOWN = 50;
/** In characters of their paths. With more, the next review takes in the whole change. */
const MAX_UNREVIEWED_LENGTH = 15_000;

/** How much of each finding's text to keep, and how many findings to show and to remember. */
interface Room {
  detail: number;
  shown: number;
  remembered: number;
}

/** Each is smaller than the last. Detail gives way first, so that every finding is at least named. */
function* rooms(all: number): Generator<Room> {
  for (const detail of [8000, 2000, 600, 200, 0]) yield { detail, shown: all, remembered: all };
  for (let left = all; (left = Math.floor(left * 0.75)) > 0;) {
    yield { detail: 0, shown: left, remembered: all };
    yield { detail: 0, shown: left, remembered: left * 4 };
  }
  yield { detail: 0, shown: 0, remembered: 0 };
}

export function headline(open: Pick<Recorded, 'severity'>[]): string {
  if (open.length === 0) return 'No open findings';
  const counts = Severity.options
    .toReversed()
    .map((severity) => [open.filter((one) => one.severity === severity).length, severity] as const)
    .filter(([number]) => number > 0);
  return `${count(open.length, 'open finding')} (${counts.map((pair) => pair.join(' ')).join(', ')})`;
}

const pathOf = (path: string): string => inlineCode(clip(path, MAX_PATH_LENGTH));

/** An inline comment's lines are left out: GitHub moves them, and the link leads there. */
function heading({ finding: { severity, path, line, title }, comment }: Known): string {
  const place = comment ? `[${pathOf(path)}](${comment.html_url})` : pathOf(line > 0 ? `${path}:${line}` : path);
  return `${SEVERITY_LABELS[severity]} · ${place} · ${safeLine(title)}`;
}

function trimmed({ body, suggestion, ...finding }: Recorded, detail: number): Recorded {
  const length = finding.fixedIn ? 0 : detail;
  const kept = { body: length > 0 ? clip(body, length) : '', code: detail > 0 ? finding.code : undefined };
  return { ...finding, ...kept, suggestion: suggestion && suggestion.length <= length ? suggestion : undefined };
}

function inFull(known: Known, detail: number): string {
  const { body, suggestion } = trimmed(known.finding, detail);
  const parts = [heading(known), safeMarkdown(body), suggestion && `Suggested:\n\n${codeBlock(suggestion)}`];
  return parts.filter(Boolean).join('\n\n');
}

const list = (lines: string[]): string => lines.map((line) => `- ${line}`).join('\n');
const folded = (title: string, content: string): string =>
  content && `<details><summary>${title}</summary>\n\n${content}\n\n</details>`;

function skippedList(skipped: Skipped[]): string {
  const missed = new Set(missedPaths(skipped));
  const shown = skipped
    .toSorted((a, b) => Number(missed.has(b.path)) - Number(missed.has(a.path)))
    .slice(0, MAX_SKIPPED_SHOWN)
    .map(({ path, reason }) => `${pathOf(path)}: ${SKIP_REASONS[reason]}`);
  const more = skipped.length - shown.length;
  return folded(`${count(skipped.length, 'file')} not reviewed`, list(more ? [...shown, `${more} more`] : shown));
}

function render(report: ReviewReport, text: string, known: Known[], { detail, shown }: Room): string {
  const { head, since } = report;
  const gap = whyIncomplete(report);
  const open = known.filter(isOpen);
  const visible = open.slice(0, shown);
  const outside = visible.filter(({ comment }) => !comment).map((one) => inFull(one, detail));
  const fixed = known.filter((one) => !isOpen(one));
  const parts = [
    `### Bulkhead review: ${headline(open.map(({ finding }) => finding))}`,
    gap && `**The review is incomplete.** ${safeLine(clip(gap, 500))}`,
    safeMarkdown(text, MAX_TEXT_LENGTH),
    list(visible.filter(({ comment }) => comment).map(heading)),
    outside.length > 0 && `#### Without an inline comment\n\n${outside.join('\n\n---\n\n')}`,
    open.length > shown && `There is no room here for ${count(open.length - shown, 'more finding')}.`,
    folded(`${fixed.length} fixed`, list(fixed.slice(0, shown - visible.length).map(heading))),
    skippedList(report.skipped),
    `<sub>Reviewed ${since && since !== head ? `what is new from ${since} to ` : ''}${head}.</sub>`,
  ];
  return parts.filter(Boolean).join('\n\n');
}

/** The summary comment, as full as GitHub's limit allows. */
export function summaryBody(report: ReviewReport, all: Known[], earlier?: Summary): string {
  const rank = (one: Known): number => (isOpen(one) ? Severity.options.indexOf(one.finding.severity) : -1);
  const known = all.toSorted((a, b) => rank(b) - rank(a));
  const unreviewed = missedPaths(report.skipped);
  const progress =
    unreviewed.join().length <= MAX_UNREVIEWED_LENGTH ? { head: report.head, unreviewed } : { unreviewed: [] };
  // A second run on one commit has nothing to add to what the first said.
  const isRerun = earlier && report.since === report.head && earlier.unreviewed.join() === unreviewed.join();
  const text = isRerun ? earlier.text : clip(report.summary, MAX_TEXT_LENGTH);
  const outside = known.filter(({ comment }) => !comment);
  let body = '';
  for (const room of rooms(known.length)) {
    const findings = outside.slice(0, room.remembered).map(({ finding }) => trimmed(finding, room.detail));
    body = summaryMarker({ ...progress, base: report.baseBranch, text, findings }) + render(report, text, known, room);
    if (body.length <= MAX_BODY_LENGTH) break;
  }
  return body;
}
