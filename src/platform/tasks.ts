import type { Logger } from './logger.ts';

const PAUSE_AFTER_FAILURE_MS = 5000;

/**
 * Work that nobody awaits, so that one slow task holds up no other. A task is skipped while another of its name and key
 * runs, and for a few seconds after one has failed.
 */
export class Tasks {
  readonly #running = new Set<Promise<void>>();
  readonly #taken = new Set<string>();
  readonly #logger: Logger;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** `key` starts with the tenant and a slash. */
  start(name: string, key: string, work: () => Promise<unknown>): void {
    const id = `${name} ${key}`;
    if (this.#taken.has(id)) return;
    this.#taken.add(id);
    const free = (): void => void this.#taken.delete(id);
    const done = work()
      .then(free, (err: unknown) => {
        this.#logger.error({ err, tenant: key.split('/')[0], key }, `Could not ${name}`);
        setTimeout(free, PAUSE_AFTER_FAILURE_MS).unref();
      })
      .then(() => void this.#running.delete(done));
    this.#running.add(done);
  }

  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }
}
