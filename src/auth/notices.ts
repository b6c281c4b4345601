import type { Store } from '../store/store.ts';

/** How soon a change that another server makes holds here. */
export const NOTICES_EVERY_MS = 400;

/** `isAbout` is true of every topic if some notices were missed. */
export type Listener = (isAbout: (topic: string) => boolean) => Promise<void>;

/** How servers tell each other to read something again, so that no request has to ask the database. */
export class Notices {
  readonly #queries: Store['notices'];
  readonly #listeners: Listener[] = [];
  #last = { seq: 0, topic: '' };
  #reading: Promise<unknown> = Promise.resolve();

  constructor(store: Store) {
    this.#queries = store.notices;
  }

  /** A listener that fails is told again. */
  listen(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** Resolves once this server has acted on it. */
  async post(topic: string): Promise<void> {
    await this.#queries.post(topic);
    await this.catchUp();
  }

  /** Resolves once the listeners have acted on all that was posted before this call. */
  catchUp(): Promise<void> {
    const reading = this.#reading.then(() => this.#read());
    this.#reading = reading.catch(() => {});
    return reading;
  }

  async #read(): Promise<void> {
    const { seq, topic } = this.#last;
    const notices = await this.#queries.from(seq);
    // The last one that we saw is gone if we have fallen far behind, or the database has been restored.
    const missedNone = seq === 0 ? (notices[0]?.seq ?? 1) === 1 : notices[0]?.seq === seq && notices[0].topic === topic;
    const topics = new Set(notices.filter((notice) => notice.seq > seq).map((notice) => notice.topic));
    if (missedNone && topics.size === 0) return;
    await Promise.all(this.#listeners.map((listener) => listener((topic) => !missedNone || topics.has(topic))));
    this.#last = notices.at(-1) ?? { seq: 0, topic: '' };
  }
}
