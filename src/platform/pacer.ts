import { setImmediate } from 'node:timers/promises';

const TIME_SLICE_MS = 4;

/**
 * Lets long work share the event loop, and stop on an abort.
 *
 * @example if (pacer.due) await pacer.pause();
 */
export class Pacer {
  readonly #signal: AbortSignal | undefined;
  #pauseAt = performance.now() + TIME_SLICE_MS;

  constructor(signal?: AbortSignal) {
    this.#signal = signal;
  }

  get due(): boolean {
    return performance.now() > this.#pauseAt || this.#signal?.aborted === true;
  }

  async pause(): Promise<void> {
    await setImmediate();
    this.#signal?.throwIfAborted();
    this.#pauseAt = performance.now() + TIME_SLICE_MS;
  }
}
