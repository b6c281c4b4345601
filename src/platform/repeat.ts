import type { Logger } from './logger.ts';

export interface Repeating {
  /** Resolves once a pass that is under way has ended. */
  stop(): Promise<void>;
}

export interface Chore {
  name: string;
  /** From the end of one pass to the start of the next. */
  everyMs: number;
  /** Default: at once. */
  firstAfterMs?: number;
  /** Default: `everyMs`. */
  afterFailureMs?: number;
  /** Is given the function that starts a pass at once, or after the one that is under way. */
  wakeBy?(wake: () => void): void;
  /** `signal` fires when the chore is stopped. */
  pass(signal: AbortSignal): Promise<unknown>;
}

/** Only the first of a row of failures is logged, so that an outage does not flood the log. */
export function repeat(chore: Chore, logger: Logger): Repeating {
  const stopping = new AbortController();
  let current: Promise<void> = Promise.resolve();
  let failing = false;
  let state: 'resting' | 'passing' | 'woken' = 'resting';

  async function pass(): Promise<void> {
    state = 'passing';
    try {
      await chore.pass(stopping.signal);
      failing = false;
    } catch (err) {
      if (!failing && !stopping.signal.aborted) logger.error({ err }, `Could not ${chore.name}; trying again`);
      failing = true;
    }
    const restMs = failing ? (chore.afterFailureMs ?? chore.everyMs) : chore.everyMs;
    if (!stopping.signal.aborted) timer = schedule(state === 'passing' ? restMs : 0);
    state = 'resting';
  }

  const schedule = (ms: number) => setTimeout(() => void (current = pass()), ms);
  let timer = schedule(chore.firstAfterMs ?? 0);
  chore.wakeBy?.(() => {
    if (state !== 'resting') state = 'woken';
    else if (!stopping.signal.aborted) {
      clearTimeout(timer);
      current = pass();
    }
  });
  return {
    stop() {
      stopping.abort();
      clearTimeout(timer);
      return current;
    },
  };
}
