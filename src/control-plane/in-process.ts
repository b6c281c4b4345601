import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { Logger } from '../platform/logger.ts';
import { telemetry } from '../platform/telemetry/index.ts';
import type { Chunk } from '../protocol/chunks.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Change } from '../store/change.ts';
import type { Store } from '../store/store.ts';
import type { Programs } from './programs.ts';

// The operator's code finds a runtime by importing `bulkhead`, so this state belongs to the process.

/** A runtime as the operator's code in this process reaches it. */
export interface Reachable {
  store: Store;
  runtime: Runtime;
  programs: Programs;
  logger: Logger;
  /** For whom code acts when it names nobody. A server has none. */
  soleTenant?: string;
  /** Fires when it closes. */
  closed: AbortSignal;
}

/** A chunk that has reached the disk. For a workflow, `agent` is `workflow:NAME` and `conversationId` the run's id. */
export type ObservedEvent = Chunk & { tenant: string; agent: string };
export type Observer = (event: ObservedEvent) => unknown;

export const reachable = new Set<Reachable>();
const observers = new Set<Observer>();

const outside = AsyncLocalStorage.snapshot();

/** Runs code outside whichever tool call led to it, so that it cannot pass for that call's tenant. The trace goes on. */
export const detached: typeof outside = (work, ...args) => outside(telemetry?.inActiveSpan(work) ?? work, ...args);

/**
 * Hears every chunk that this process writes from now on, and returns the function that stops that.
 *
 * @example
 * observe((event) => event.type === 'submission-settled' && metrics.count(event.tenant, event.outcome));
 */
export function observe(observer: Observer): () => void {
  if (typeof observer !== 'function') throw new BulkheadError('invalid_request', 'observe() takes a function.');
  const own: Observer = async (event) => observer(event);
  observers.add(own);
  return () => void observers.delete(own);
}

function tellObservers({ key: { tenant, agent }, added }: Change, logger: Logger): void {
  const pieces = (added.log ?? []).flatMap(({ chunks, extras }) => [chunks, extras]);
  const json = `[${pieces.filter(Boolean).join()}]`;
  const report = (err: unknown) => logger.error({ err }, 'A listener of observe() failed');
  for (const observer of Array.from(observers)) {
    for (const chunk of JSON.parse(json) as Chunk[]) {
      if (observers.has(observer)) Promise.resolve(observer({ ...chunk, tenant, agent })).catch(report);
    }
  }
}

/** Until the result is disposed. Observers hear the store for as long as it writes. */
export function makeReachable(parts: Omit<Reachable, 'closed'>): Reachable & Disposable {
  parts.store.commits.on('commit', (change) => {
    if (observers.size > 0) detached(tellObservers, change, parts.logger);
  });
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const entry = {
    ...parts,
    closed: closing.signal,
    [Symbol.dispose]() {
      reachable.delete(entry);
      closing.abort(new BulkheadError('runtime_unavailable', 'Bulkhead has stopped.'));
    },
  };
  reachable.add(entry);
  return entry;
}
