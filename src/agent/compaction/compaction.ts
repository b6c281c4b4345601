import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import type { Entry } from '../history.ts';
import type { Model, ModelRequest } from '../models/model.ts';
import { budgetFor, measure, MIN_ROOM, type Budget, type CompactionConfig, type Load } from './budget.ts';
import { NO_NOTE, summaryTokens, withFilesOf, writeNote } from './note.ts';
import { planCompaction, type Plan } from './plan.ts';
import { summarize, type Summarizer } from './summarize.ts';

/** After each overflow in a row, the part of the refused history's size that the next try may take. */
const SHRINK_AFTER_OVERFLOW = [0.8, 0.5, 0.25, 0.12, 0.06];
/** How far the estimate can be over the window while the call still fits. */
const MAX_OVERESTIMATE = 1.5;

export interface CompactionOptions {
  contextWindow: number | undefined;
  /** With `false`, only an overflow or `compactNow` compacts. */
  config: false | CompactionConfig;
  summarizer: Summarizer;
  /** Swaps the content of the request's history in place, and records that. */
  replace(history: Entry[]): void;
}

/** For a history whose summarizer failed: the size at which it is asked again. Each failure can take minutes. */
const postponed = new WeakMap<readonly Entry[], number>();

const loadOf = (request: ModelRequest, options: CompactionOptions): Load =>
  measure(request, options.contextWindow, options.config || {});

/** A model that folds older history into a summary when a call nears the window, or is refused as too long. */
export function withCompaction(model: Model, options: CompactionOptions): Model {
  return async (request, onEvent) => {
    if (options.config && options.contextWindow) await compactIfNear(request, options);
    const shares = SHRINK_AFTER_OVERFLOW.values();
    for (let attempt = 1; ; attempt++) {
      try {
        return await model(request, onEvent);
      } catch (error) {
        if (!isErrorOf(error, 'context_overflow')) throw error;
        request.signal.throwIfAborted();
        const load = loadOf(request, options);
        if (load.space < MIN_ROOM) throw noRoom(error);
        const next = firstPlan(request, options, load, shares);
        if (!next) throw error;
        onEvent({ type: 'retry', attempt, delayMs: 0, reason: error.message });
        const failure = await compact(request, options, next.plan, next.budget);
        if (failure) throw failure;
      }
    }
  };
}

/** Compacts however full the window is. Does nothing if the whole history counts as recent. */
export async function compactNow(request: ModelRequest, options: CompactionOptions): Promise<void> {
  const failure = await compactAsUsual(request, options, loadOf(request, options));
  if (failure) throw failure;
}

async function compactIfNear(request: ModelRequest, options: CompactionOptions): Promise<void> {
  const load = loadOf(request, options);
  const { size, room, space } = load;
  if (size <= Math.max(room, postponed.get(request.history) ?? 0) || space < MIN_ROOM) return;
  const failure = await compactAsUsual(request, options, load);
  if (!failure) return;
  // Some servers would drop the start of such a prompt without a word.
  if (size > space * MAX_OVERESTIMATE) throw failure;
  postponed.set(request.history, size + (space - room) / 4);
}

async function compactAsUsual(request: ModelRequest, options: CompactionOptions, load: Load) {
  const budget = budgetFor(load, options.config || {});
  const plan = planCompaction(request.history, budget);
  return plan && compact(request, options, plan, budget);
}

/** Uses up `shares` until one changes the history. */
function firstPlan(request: ModelRequest, options: CompactionOptions, load: Load, shares: IteratorObject<number>) {
  for (const share of shares) {
    const budget = budgetFor(load, options.config || {}, load.size * share);
    const plan = planCompaction(request.history, budget);
    if (plan) return { plan, budget };
  }
  return undefined;
}

/** Returns the summarizer's failure, and throws on an abort or at a cap. After any of these, the history is as it was. */
async function compact(
  request: ModelRequest,
  options: CompactionOptions,
  { earlier = NO_NOTE, folded, kept }: Plan,
  budget: Budget,
): Promise<BulkheadError | undefined> {
  const { history, signal } = request;
  const before = [...history];
  const compacted = [...kept];
  let failure: BulkheadError | undefined;
  if (folded) {
    const files = withFilesOf(folded, earlier.files);
    try {
      const summary = await summarize(options.summarizer, request, {
        earlier: earlier.summary,
        entries: folded,
        maxTokens: summaryTokens(files, budget.note),
      });
      compacted.unshift(writeNote({ summary, files }, budget.note));
    } catch (error) {
      if (isErrorOf(error, 'budget_exceeded') || isErrorOf(error, 'price_unknown')) throw error;
      failure = notSummarized(error);
    }
  }

  // Entries may have been added in the meantime, and another compaction may have finished first.
  if (!failure && !signal.aborted && before.every((entry, at) => history[at] === entry)) {
    options.replace([...compacted, ...history.slice(before.length)].map(withoutUsage));
    postponed.delete(history);
  }
  signal.throwIfAborted();
  return failure;
}

/** A reply's usage measures the history that it was written for, which is gone. */
const withoutUsage = (entry: Entry): Entry => (entry.role === 'assistant' ? { ...entry, usage: NO_USAGE } : entry);

function notSummarized(cause: unknown): BulkheadError {
  const known = cause instanceof BulkheadError ? cause : undefined;
  const message = `The conversation could not be summarized. ${known?.message ?? ''}`.trim();
  return new BulkheadError(known?.type ?? 'internal_error', message, { details: known?.details, cause });
}

const noRoom = (cause: BulkheadError): BulkheadError =>
  new BulkheadError('context_overflow', cause.message, {
    details: 'The instructions and tools alone fill the window. Shorten them, or use a model with a larger one.',
    cause,
  });
