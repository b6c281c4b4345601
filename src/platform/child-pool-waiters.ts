import type { Member } from './child-pool-member.ts';

export interface Waiter {
  since: number;
  brief: boolean;
  resolve(member: Member): void;
  reject(reason: unknown): void;
}

/** The jobs that wait for a child, in one queue for each key. */
export class Waiters {
  readonly #queues = new Map<string, Waiter[]>();

  get keys(): string[] {
    return [...this.#queues.keys()];
  }

  /** Oldest first. */
  of(key: string): readonly Waiter[] {
    return this.#queues.get(key) ?? [];
  }

  /** An abort ends the wait, with the signal's reason. */
  join(key: string, signal: AbortSignal, brief: boolean): Promise<Member> {
    const { promise, resolve, reject } = Promise.withResolvers<Member>();
    const waiter = { since: performance.now(), brief, resolve, reject };
    if (!this.#queues.get(key)?.push(waiter)) this.#queues.set(key, [waiter]);
    const leave = (): void => this.#remove(key, this.of(key).indexOf(waiter))?.reject(signal.reason);
    signal.addEventListener('abort', leave);
    return promise.finally(() => signal.removeEventListener('abort', leave));
  }

  takeFirst(key: string): Waiter | undefined {
    return this.#remove(key, 0);
  }

  reject(key: string, reason: unknown): void {
    for (const waiter of this.of(key)) waiter.reject(reason);
    this.#queues.delete(key);
  }

  #remove(key: string, index: number): Waiter | undefined {
    const queue = this.#queues.get(key);
    if (!queue || index < 0) return undefined;
    if (queue.length === 1) this.#queues.delete(key);
    return queue.splice(index, 1)[0];
  }
}
