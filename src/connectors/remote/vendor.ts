import { addAbortListener } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../platform/until.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { maskText } from '../masking.ts';
import { DriverError, type Driver } from './driver.ts';
import { failedAs, ProviderError, type Failure } from './failures.ts';

/** How long a vendor is waited for, retries included. */
export interface Timing {
  /** A lookup, the start of a command, or the next piece of a download. */
  quickMs: number;
  /** A file operation, a search, or one part of an upload. */
  workMs: number;
  /** Creating, waking, suspending or destroying a sandbox, and packing or unpacking an archive. */
  slowMs: number;
  /** The pause before the first retry. Each further one is three times as long. */
  retryMs: number;
}

export const DEFAULT_TIMING: Timing = { quickMs: 30_000, workMs: 120_000, slowMs: 600_000, retryMs: 300 };

export interface Call {
  /** Default: no limit. */
  ms?: number;
  signal?: AbortSignal;
  /** Whether the work may be done again after a failure of this kind. Default: always. */
  repeats?(kind: Failure): boolean;
}

export const unlessInDoubt = (kind: Failure): boolean => kind !== 'transient';

const RETRIES = 3;
const MAX_SAID = 500;

export interface VendorOptions {
  name: string;
  driver: Driver;
  secrets: string[];
  timing: Timing;
  /** Fires when the connector is closed. */
  closed: AbortSignal;
}

/** One account's driver, behind our own clock, retries and errors. */
export class Vendor {
  readonly #options: VendorOptions;
  readonly name: string;
  readonly driver: Driver;
  readonly timing: Timing;

  constructor(options: VendorOptions) {
    this.#options = options;
    ({ name: this.name, driver: this.driver, timing: this.timing } = options);
  }

  async call<Result>(work: (signal: AbortSignal) => Promise<Result>, call: Call): Promise<Result> {
    // Not `AbortSignal.any`: what an SDK leaves listening to that would live as long as the connector does.
    const controller = new AbortController();
    const { signal } = controller;
    using cleanUp = new DisposableStack();
    for (const source of [this.#options.closed, call.signal]) {
      source?.throwIfAborted();
      if (source) cleanUp.use(addAbortListener(source, () => controller.abort(source.reason)));
    }
    const giveUp = (): void => controller.abort(new ProviderError(this.name, 'silent'));
    if (call.ms !== undefined) cleanUp.use(setTimeout(giveUp, call.ms));

    for (let retry = 0; ; retry++) {
      try {
        return await until(work(signal), signal);
      } catch (cause) {
        signal.throwIfAborted();
        const error = this.#explain(cause);
        const worthRetrying = failedAs(error, 'transient', 'rate_limit') && (call.repeats?.(error.kind) ?? true);
        if (!worthRetrying || retry === RETRIES) throw error;
      }
      await until(sleep(this.timing.retryMs * 3 ** retry * (0.75 + Math.random() / 2)), signal);
    }
  }

  async close(): Promise<void> {
    await this.driver.close?.();
  }

  #explain(error: unknown): BulkheadError {
    if (error instanceof BulkheadError) return error;
    const kind = error instanceof DriverError ? error.kind : (this.driver.classify(error) ?? 'unknown');
    const said = maskText(error instanceof Error ? error.message : String(error), this.#options.secrets);
    return new ProviderError(this.name, kind, said.slice(0, MAX_SAID));
  }
}
