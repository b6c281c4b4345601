import { missedPaths, SKIP_REASONS, type Finding, type ReviewReport } from '../../protocol/reviews.ts';
import type { Usage } from '../../protocol/usage.ts';
import { showName } from '../split.ts';

const MAX_CODE_LINES = 12;
const MAX_CODE_LENGTH = 200;

/** Groups the digits itself, since a process's first `toLocaleString` takes 10 ms. */
export const count = (number: number, noun: string): string =>
  `${String(number).replaceAll(/\B(?=(\d{3})+$)/g, ',')} ${noun}${number === 1 ? '' : 's'}`;

export function describeUsage({ costUsd, ...tokens }: Usage): string {
  const total = Object.values(tokens).reduce((sum, number) => sum + number);
  return count(total, 'token') + (costUsd > 0 ? `, $${costUsd.toFixed(costUsd < 0.1 ? 4 : 2)}` : '');
}

/** Undefined if every file that was to be reviewed has been. */
export function whyIncomplete({ error, skipped }: ReviewReport): string | undefined {
  const missed = missedPaths(skipped).length;
  if (error || missed === 0) return error?.message;
  return `It had no room for ${count(missed, 'file')}. Split the change, or see ignore, reviewers and reviewerKb in .bulkhead/review.yml.`;
}

/** Every line of a model's or a file's has a mark in front, so that a CI runner takes none for a command. */
const marked = (text: string, mark = '│'): string[] =>
  text.split(/\r\n?|\n/).map((line) => `${mark} ${line}`.trimEnd());

function showFinding({ path, line, endLine, severity, title, body, suggestion, inline, code }: Finding): string[] {
  const place = `${showName(path)}${line > 0 ? `:${line}` : ''}${endLine ? `-${endLine}` : ''}`;
  const lines = code?.split('\n') ?? [];
  const shown = lines
    .slice(0, MAX_CODE_LINES)
    .flatMap((text, at) => marked(text.slice(0, MAX_CODE_LENGTH).toWellFormed(), `${String(line + at).padStart(6)} │`));
  return [
    `${severity.toUpperCase()}  ${place}${inline ? '' : ' (outside the diff)'}`,
    ...marked(title),
    ...shown,
    ...(lines.length > MAX_CODE_LINES ? ['     … │'] : []),
    ...marked(body),
    ...(suggestion === undefined ? [] : ['│ Suggestion:', ...marked(suggestion, '     + │')]),
  ];
}

export function toText(report: ReviewReport): string {
  const { mergeBase, head, model, summary, files, findings, dismissed, skipped, usage } = report;
  const totals = [
    `${count(findings.length, 'finding')} in ${count(files.length, 'changed file')}`,
    dismissed.length > 0 && `${dismissed.length} dismissed`,
    `${mergeBase.slice(0, 7)}..${head.slice(0, 7)}`,
    `${showName(model)}, ${describeUsage(usage)}`,
  ];
  const unreviewed = skipped.map(({ path, reason }) => `- ${showName(path)}: ${SKIP_REASONS[reason]}`);
  const blocks = [
    marked(summary),
    ...findings.map(showFinding),
    ...(skipped.length > 0 ? [['Not reviewed:', ...unreviewed]] : []),
    [`${totals.filter(Boolean).join('; ')}.`],
  ];
  // GitHub's and Azure's runners obey these two marks anywhere in a line.
  return blocks.map((lines) => lines.join('\n').replaceAll(/##(?=(vso)?\[)/g, '## ')).join('\n\n');
}
