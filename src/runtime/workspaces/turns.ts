/** First come, first served access to each key, within this process. */
export class Turns {
  readonly #queues = new Map<string, Set<() => void>>();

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
      const [next] = queue;
      if (next) next();
      else this.#queues.delete(key);
    };
    queue.add(resolve);
    if (queue.size === 1) return leave;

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
