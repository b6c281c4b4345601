/** For a wait that nobody can call off. */
export const NEVER: AbortSignal = new AbortController().signal;

/** First come, first served access to each key, within this process. */
export class Turns {
  readonly #queues = new Map<string, Set<() => void>>();
  readonly #atOnce: number;

  constructor(atOnce = 1) {
    this.#atOnce = atOnce;
  }

  anyTaken(keyPrefix: string): boolean {
    return this.#queues.keys().some((key) => key.startsWith(keyPrefix));
  }

  isTaken(key: string): boolean {
    return this.#queues.has(key);
  }

  /** Resolves with the function that ends the turn. */
  async take(key: string, signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    const queue = this.#queues.get(key) ?? new Set();
    this.#queues.set(key, queue);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const leave = (): void => {
      if (!queue.delete(resolve)) return;
      for (const next of queue.values().take(this.#atOnce)) next();
      if (queue.size === 0) this.#queues.delete(key);
    };
    queue.add(resolve);
    if (queue.size <= this.#atOnce) return leave;

    const onAbort = () => reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    try {
      await promise;
      return leave;
    } catch (error) {
      leave();
      throw error;
    } finally {
      signal.removeEventListener('abort', onAbort);
    }
  }
}
