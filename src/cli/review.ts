import { scrubModelEnvironment } from '../agent/models/catalog.ts';
import { observe } from '../control-plane/in-process.ts';
import { openReviews, type SingleReview } from '../control-plane/single-review.ts';
import { standaloneConfig } from '../control-plane/standalone.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { isAtLeast, type ReviewReport, type Severity } from '../protocol/reviews.ts';
import { readCiContext } from '../review/ci.ts';
import { toSarif } from '../review/formats/sarif.ts';
import { toText, whyIncomplete } from '../review/formats/text.ts';
import { Activity } from './activity.ts';
import { budgetOf, type BudgetOptions } from './budget.ts';
import { readMessage } from './message.ts';
import { exportTelemetry } from './telemetry.ts';
import { EXIT_CODES, toJson } from './output.ts';
import { inert, interruption } from './terminal.ts';

export interface ReviewOptions extends BudgetOptions {
  base?: string;
  head?: string;
  message?: string;
  model?: string;
  sandbox?: string;
  secondPass?: boolean;
  format: 'text' | 'json' | 'sarif';
  failOn?: Severity;
  post?: boolean;
  pull?: string;
}

const FORMATS = {
  text: (report: ReviewReport) => inert(toText(report)),
  json: (report: ReviewReport) => toJson(report, 2),
  sarif: (report: ReviewReport) => toJson(toSarif(report), 2),
};

/** Shows on stderr what the reviewers look at, but not what they see or think. */
function showProgress(): () => void {
  const activity = new Activity();
  return observe((event) => {
    if (event.type === 'model-retry') activity.show(event);
    if (event.type === 'tool-input' && !event.toolName.startsWith('submit_')) activity.show(event);
  });
}

async function requestFor(options: ReviewOptions, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<SingleReview> {
  const { credentials, ...job } = await readCiContext(env);
  return {
    ...job,
    source: { folder: process.cwd(), env, credentials },
    base: options.base ?? job.base,
    head: options.head ?? job.head ?? 'HEAD',
    message: options.message === undefined ? undefined : await readMessage(options.message),
    secondPass: options.secondPass,
    caps: budgetOf(options)?.submission,
    signal,
  };
}

function conclude(report: ReviewReport, open: { severity: Severity }[], { failOn }: ReviewOptions): void {
  const { error } = report;
  const gap = whyIncomplete(report);
  if (error) throw new BulkheadError(error.type, `The review is incomplete. ${gap}`, error);
  if (!failOn) return;
  if (open.some(({ severity }) => isAtLeast(severity, failOn))) process.exitCode = 2;
  // A change must not pass the gate by being large.
  else if (gap) throw new BulkheadError('too_large', `The review is incomplete. ${gap}`);
}

/** Runs a command's work, which an interruption ends with the exit code 130. No `.env` is read. */
export async function withReviews(
  options: Pick<ReviewOptions, 'model' | 'sandbox'>,
  work: (run: Awaited<ReturnType<typeof openReviews>>, env: NodeJS.ProcessEnv, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const env = { ...process.env };
  scrubModelEnvironment(process.env);
  const signal = interruption();
  await using _telemetry = await exportTelemetry(standaloneConfig(env));
  await using cleanUp = new AsyncDisposableStack();
  try {
    await work(await openReviews(env, options, cleanUp), env, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    process.exitCode = EXIT_CODES.interrupted;
  }
}

export function review(options: ReviewOptions): Promise<void> {
  showProgress();
  return withReviews(options, async (run, env, signal) => {
    const request = await requestFor(options, env, signal);
    const poster = options.post
      ? await (await import('./review-post.ts')).openPoster(request, options, env)
      : undefined;
    const { report } = await run(poster?.request ?? request);
    console.log(FORMATS[options.format](report));
    if (!poster && request.head === 'HEAD' && !env.CI) {
      const hint = report.files.length === 0 ? ' --base HEAD~1 reviews the last commit.' : '';
      console.error(`Uncommitted work is not reviewed.${hint}`);
    }
    conclude(report, (await poster?.post(report)) ?? report.findings, options);
  });
}
