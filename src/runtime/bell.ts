import { EventEmitter } from 'node:events';
import type { Topic, Wakeups } from '../store/wakeups.ts';

/** For a change that rang no bell here. */
const POLL_MS = { withWakeups: 1000, without: 200 };

export const pollMs = (wakeups?: Wakeups): number => (wakeups?.arrive ? POLL_MS.withWakeups : POLL_MS.without);

/** Lets a caller wait for something in the database to change. */
export class Bell {
  readonly #rings = new EventEmitter().setMaxListeners(0);
  readonly #shared: { wakeups: Wakeups; topic: Topic } | undefined;

  /** With `shared`, it rings on every server. */
  constructor(shared?: { wakeups: Wakeups; topic: Topic }) {
    this.#shared = shared;
    shared?.wakeups.on(shared.topic, (key) => this.ringHere(key));
  }

  ring(key: string): void {
    this.ringHere(key);
    this.#shared?.wakeups.send(this.#shared.topic, key);
  }

  ringHere(key: string): void {
    // A tenant can be named `error`, and that event throws if nobody listens.
    if (this.#rings.listenerCount(key) > 0) this.#rings.emit(key);
  }

  /** Reads until the value is enough or the time is up, and returns the last value. */
  async until<Value>(
    key: string,
    { waitMs, signal }: { waitMs: number; signal: AbortSignal },
    read: () => Promise<Value>,
    isEnough: (value: Value) => boolean,
  ): Promise<Value> {
    const deadline = performance.now() + waitMs;
    for (;;) {
      const { promise: rung, resolve } = Promise.withResolvers<void>();
      const timer = setTimeout(resolve, Math.min(pollMs(this.#shared?.wakeups), deadline - performance.now() + 1));
      this.#rings.once(key, resolve);
      signal.addEventListener('abort', resolve as () => void);
      try {
        const value = await read();
        if (isEnough(value) || performance.now() >= deadline) return value;
        if (!signal.aborted) await rung;
        signal.throwIfAborted();
      } finally {
        clearTimeout(timer);
        this.#rings.off(key, resolve);
        signal.removeEventListener('abort', resolve as () => void);
      }
    }
  }
}
