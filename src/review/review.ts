import { BulkheadError } from '../protocol/errors.ts';
import { FileSummary, isAtLeast, Severity, type Finding, type ReviewReport } from '../protocol/reviews.ts';
import { addUsage, NO_USAGE, type Usage } from '../protocol/usage.ts';
import { anchor, linesReader, type ReadLines } from './anchor.ts';
import { abortReview, converse, dropSnapshot, keepSnapshot, type Job, type Outcome } from './conversations.ts';
import { findFixed } from './earlier.ts';
import { withRepository } from './git/open.ts';
import { prepare, type Prepared } from './prepare.ts';
import { checkPrompt, reviewPrompt, rulesFor } from './prompts.ts';
import type { Share } from './split.ts';
import type { Engine, Review, ReviewRequest } from './types.ts';

const SECOND_PASS_PART = 0.25;

const bySeverity = (a: Finding, b: Finding): number =>
  Severity.options.indexOf(b.severity) - Severity.options.indexOf(a.severity);

const usageOf = (outcomes: { usage: Usage }[]): Usage => outcomes.map(({ usage }) => usage).reduce(addUsage, NO_USAGE);

function jobFor({ request, rules, model }: Prepared, share: Share, body: string): Job {
  return { body, assignment: { model, provider: request.sandbox ?? 'virtual', rules: rulesFor(rules, share) } };
}

/** Each reviewer's findings, less those that another has made too, if in other words. */
async function anchorAll(outcomes: Outcome<'review'>[], { change }: Prepared, read: ReadLines): Promise<Finding[][]> {
  const nameOf = ({ path, line, title }: Finding) => JSON.stringify([path, line, title.toLowerCase()]);
  const ofOthers = new Map<string, Finding>();
  const lists: Finding[][] = [];
  for (const { submitted } of outcomes) {
    const own = new Map<string, Finding>();
    for (const given of submitted.flatMap(({ findings }) => findings)) {
      const finding = await anchor(given, change.files, read);
      const twin = ofOthers.get(nameOf(finding));
      if (!twin) own.set(JSON.stringify(finding), finding);
      else if (isAtLeast(finding.severity, twin.severity)) twin.severity = finding.severity;
    }
    for (const finding of own.values()) ofOthers.set(nameOf(finding), finding);
    lists.push([...own.values()]);
  }
  return lists;
}

/** Has a fresh model try to refute each reviewer's findings. If that fails, they stand. */
async function secondPass(engine: Engine, prepared: Prepared, lists: Finding[][], dismissed: Map<Finding, string>) {
  const cases = lists
    .map((list, at) => ({ share: prepared.shares[at]!, findings: list.filter((finding) => !dismissed.has(finding)) }))
    .filter(({ findings }) => findings.length > 0);
  const jobs = cases.map(({ share, findings }) => jobFor(prepared, share, checkPrompt(prepared, share, findings)));
  const outcomes = await converse(engine, prepared.request, 'check', jobs, SECOND_PASS_PART);
  for (const [at, { submitted }] of outcomes.entries()) {
    for (const { finding: number, verdict, reason } of submitted.flatMap(({ verdicts }) => verdicts)) {
      const finding = cases[at]!.findings[number - 1];
      if (finding && verdict === 'refuted') dismissed.set(finding, `Refuted: ${reason.toWellFormed()}`);
    }
  }
  return outcomes;
}

function summarize({ change, since }: Prepared, reviews: Outcome<'review'>[], checks: Outcome<'check'>[]): string {
  if (change.files.length === 0 && reviews.length === 0) return 'There is no change to review.';
  if (reviews.length === 0) return since ? 'There is nothing new to review.' : 'Every changed file was skipped.';
  const summaries = new Set(reviews.flatMap(({ submitted }) => submitted.at(-1)?.summary.trim() || []));
  const failure = checks.find(({ error }) => error)?.error;
  if (failure) summaries.add(`The second pass failed, so some findings are unchecked. ${failure.message}`);
  return [...summaries].join('\n\n').toWellFormed();
}

async function review(engine: Engine, prepared: Prepared): Promise<Review> {
  const { request, change, since, rules, model, shares, skipped, tree } = prepared;
  const jobs = shares.map((share) => jobFor(prepared, share, reviewPrompt(prepared, share)));
  const isChecked = request.secondPass ?? rules.secondPass;
  const reviews = await converse(engine, request, 'review', jobs, isChecked ? 1 - SECOND_PASS_PART : 1);
  const error = reviews.find((outcome) => outcome.error)?.error;
  if (error && reviews.every((outcome) => outcome.error)) {
    const meta = { ...error.meta, usage: usageOf(reviews) };
    throw new BulkheadError(error.type, error.message, { details: error.details, meta });
  }
  for (const path of shares.flatMap(({ paths }, at) => (reviews[at]!.error ? paths : []))) skipped.set(path, 'failed');

  const read = linesReader(engine.runtime.trees.of(request.tenant), tree!);
  const lists = await anchorAll(reviews, prepared, read);
  const reported = lists.flat().sort(bySeverity);
  const minor = reported.filter(({ severity }) => !isAtLeast(severity, rules.threshold));
  const dismissed = new Map(minor.map((finding) => [finding, `Below the threshold of ${rules.threshold}.`]));
  const checks = isChecked ? await secondPass(engine, prepared, lists, dismissed) : [];
  const claimed = new Set(reviews.flatMap(({ submitted }) => submitted.flatMap(({ fixed = [] }) => fixed)));
  const evidence = { change, claimed, reported, unseen: new Set(skipped.keys()), read };

  const report: ReviewReport = {
    base: change.base,
    ...(request.baseBranch && { baseBranch: request.baseBranch }),
    mergeBase: change.mergeBase,
    head: change.head,
    ...(since && { since }),
    model,
    summary: summarize(prepared, reviews, checks),
    files: change.files.map((file) => FileSummary.parse(file)),
    findings: reported.filter((finding) => !dismissed.has(finding)),
    dismissed: Array.from(dismissed, ([finding, reason]) => ({ ...finding, reason })),
    fixed: await findFixed(request.earlier?.findings ?? [], evidence),
    skipped: change.files.flatMap(({ path }) => (skipped.has(path) ? { path, reason: skipped.get(path)! } : [])),
    usage: usageOf([...reviews, ...checks]),
    ...(error && { error }),
  };
  return { report, change, conversations: reviews.map(({ key }, at) => ({ key, paths: shares[at]!.paths })) };
}

/**
 * Reviews the change from the merge base to the head. Rejects if no reviewer came to an end.
 *
 * @example
 * const { report } = await runReview({ store, runtime }, { tenant, id, source: { url, token }, base, head, signal });
 */
export async function runReview(engine: Engine, given: ReviewRequest): Promise<Review> {
  const { tenant, id, detach } = given;
  const request = { ...given, signal: detach ? AbortSignal.any([given.signal, detach]) : given.signal };
  try {
    const prepared = await withRepository(engine, request, (repository) => prepare(engine, request, repository));
    if (prepared.tree) await keepSnapshot(engine, tenant, id, prepared.tree);
    return await review(engine, prepared);
  } finally {
    if (given.signal.aborted) await abortReview(engine, tenant, id);
    else if (!detach?.aborted) await dropSnapshot(engine, tenant, id);
  }
}
