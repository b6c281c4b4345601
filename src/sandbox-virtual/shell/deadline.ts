import { setImmediate, setTimeout } from 'node:timers/promises';

/** How long a busy script may keep timers and messages waiting. */
const TURN_MS = 10;

/** A script's time. It goes by the clock, since a busy script lets no timer fire. */
export class Deadline {
  readonly #end: number;
  readonly #signal: AbortSignal | undefined;
  readonly #onRest: ((resting: boolean) => void) | undefined;
  #turnEnd = performance.now() + TURN_MS;
  #sleptOut = false;

  constructor(timeoutMs: number, signal?: AbortSignal, onRest?: (resting: boolean) => void) {
    this.#end = performance.now() + timeoutMs;
    this.#signal = signal;
    this.#onRest = onRest;
  }

  /** The time of a part of the script, which ends no later than the whole. */
  within(timeoutMs: number): Deadline {
    return new Deadline(Math.min(timeoutMs, this.#end - performance.now()), this.#signal, this.#onRest);
  }

  get passed(): boolean {
    return this.#sleptOut || this.#signal?.aborted === true || performance.now() >= this.#end;
  }

  get turnIsOver(): boolean {
    return performance.now() >= this.#turnEnd;
  }

  async nextTurn(): Promise<void> {
    await setImmediate();
    this.#turnEnd = performance.now() + TURN_MS;
  }

  async sleep(ms: number, wake?: AbortSignal): Promise<void> {
    if (this.passed) return;
    const left = Math.max(0, this.#end - performance.now());
    const rests = ms >= TURN_MS;
    if (rests) this.#onRest?.(true);
    const signal = AbortSignal.any([this.#signal, wake].filter((one) => one !== undefined));
    await setTimeout(Math.min(ms, left), undefined, { signal }).catch(() => {});
    // A timer can fire a moment before the clock agrees.
    if (ms >= left && !wake?.aborted) this.#sleptOut = true;
    if (rests) this.#onRest?.(false);
  }
}
