import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import { newId } from '../platform/ids.ts';
import type { Logger } from '../platform/logger.ts';
import { repeat, type Repeating } from '../platform/repeat.ts';
import type { PostgresLinks } from './postgres-links.ts';

const CHANNEL = 'bulkhead';
/** Postgres takes payloads of less than 8,000 bytes. */
const PAYLOAD_BYTES = 7000;
/** The least time from one NOTIFY to the next. Those that are wanted meanwhile share it. */
const SPACING_MS = 10;
const HELLO_MS = 1000;
/** A listener that has missed this many of its own hellos is replaced. */
const MISSED_HELLOS = 3;
const ALONE_AFTER_MS = 10_000;
/** After a listener that never heard anything, as behind a pooler. */
const REST_MS = 60_000;

export type Topic =
  // By conversation: it has changed.
  | 'conversation'
  // By runner: one of its runs is to be aborted.
  | 'abort'
  // By tenant: it has a run that needs another server, a free slot, or jobs.
  | 'line'
  | 'slot'
  | 'jobs'
  // By background command: it has changed.
  | 'command'
  // By workspace: a turn is free, or its commands have to stop.
  | 'turn'
  | 'evict'
  // By review: it has ended.
  | 'review'
  // With no key.
  | 'kill'
  | 'notice'
  | 'hello';

/**
 * Tells the other servers to look at the database now instead of at their next poll. A wake-up carries no news and may
 * be lost. It is sent after the commit and never inside it, since Postgres lets only one transaction with a NOTIFY
 * commit at a time. On SQLite all of this does nothing.
 */
export class Wakeups {
  readonly #links: PostgresLinks | undefined;
  readonly #id = newId('ear');
  readonly #listeners = new EventEmitter<Record<Topic, [key: string]>>().setMaxListeners(0);
  #unsent = new Set<string>();
  #sending: Promise<void> | undefined;
  #ear: { connection: Disposable; hasHeard: boolean; missed: number } | undefined;
  #othersHeardAt = 0;

  constructor(links: PostgresLinks | undefined) {
    this.#links = links;
  }

  /** Whether wake-ups are known to arrive here, so that polls can be rare. */
  get arrive(): boolean {
    return this.#ear !== undefined && this.#ear.hasHeard && this.#ear.missed <= 1;
  }

  /** Call once the change is on disk. */
  send(topic: Topic, key = ''): void {
    if (!this.#links || (this.arrive && performance.now() > this.#othersHeardAt + ALONE_AFTER_MS)) return;
    this.#queue(topic, key);
  }

  on(topic: Topic, listener: (key: string) => void): void {
    if (this.#links) this.#listeners.on(topic, listener);
  }

  /** Listens until it is stopped. A server proves that its listener works by hearing itself. */
  listen(logger: Logger): Repeating {
    let restUntil = 0;
    let hasWarned = false;
    const pass = async (): Promise<void> => {
      if (this.#ear && this.#ear.missed >= MISSED_HELLOS) {
        if (!this.#ear.hasHeard) {
          restUntil = performance.now() + REST_MS;
          const advice = 'Behind a pooler, set BULKHEAD_DATABASE_DIRECT_URL';
          if (!hasWarned) logger.warn(`No notification from Postgres arrives, so this server only polls. ${advice}`);
          hasWarned = true;
        }
        this.#stopHearing();
      }
      if (!this.#ear && performance.now() >= restUntil) await this.#startHearing();
      if (this.#ear) this.#queue('hello', '');
    };
    const chore = repeat({ name: 'listen for other servers', everyMs: HELLO_MS, pass }, logger);
    return { stop: () => chore.stop().then(() => this.#stopHearing()) };
  }

  async idle(): Promise<void> {
    await this.#sending;
  }

  async #startHearing(): Promise<void> {
    const onPayload = (payload: string): void => this.#hear(payload);
    const connection = await this.#links!.listen(CHANNEL, onPayload, () => this.#stopHearing());
    this.#ear = { connection, hasHeard: false, missed: 0 };
    // Until the others have had time to say hello.
    this.#othersHeardAt = performance.now();
  }

  #stopHearing(): void {
    this.#ear?.connection[Symbol.dispose]();
    this.#ear = undefined;
  }

  #hear(payload: string): void {
    const [sender, ...lines] = payload.split('\n');
    if (sender === this.#id) {
      if (this.#ear) Object.assign(this.#ear, { hasHeard: true, missed: 0 });
      return;
    }
    this.#othersHeardAt = performance.now();
    for (const line of lines) {
      const [topic, key = ''] = line.split(' ');
      // Anyone who can connect can notify, and an event named `error` would throw.
      if (this.#listeners.listenerCount(topic as Topic) > 0)
        this.#listeners.emit(topic as Topic, Buffer.from(key, 'base64').toString());
    }
  }

  #queue(topic: Topic, key: string): void {
    this.#unsent.add(`${topic} ${Buffer.from(key).toString('base64')}`);
    this.#sending ??= this.#sendAll();
  }

  async #sendAll(): Promise<void> {
    // So that all which one commit causes go together.
    await Promise.resolve();
    while (this.#unsent.size > 0) {
      const lines = this.#unsent;
      this.#unsent = new Set();
      const payloads = [this.#id];
      for (const line of lines) {
        if (payloads[0]!.length + line.length > PAYLOAD_BYTES) payloads.unshift(this.#id);
        payloads[0] += `\n${line}`;
      }
      const ear = lines.has('hello ') ? this.#ear : undefined;
      if (ear) ear.missed++;
      const notify = sql`select pg_notify(${CHANNEL}, payload) from unnest(${payloads}::text[]) payload`;
      // One that was not sent says nothing about the listener.
      await Promise.all([notify.execute(this.#links!.urgent).catch(() => ear && ear.missed--), sleep(SPACING_MS)]);
    }
    this.#sending = undefined;
  }
}
