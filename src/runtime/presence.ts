import { EventEmitter, setMaxListeners } from 'node:events';
import { clock } from '../platform/clock.ts';
import { newId } from '../platform/ids.ts';
import type { Logger } from '../platform/logger.ts';
import { repeat, type Repeating } from '../platform/repeat.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { PostgresLinks } from '../store/postgres-links.ts';
import type { Store } from '../store/store.ts';

export const LEASE_MS = 5000;
const HEARTBEAT_MS = 1000;
/** Leaves time for another heartbeat, on a new connection, before the lease runs out. */
const ANSWER_MS = 3000;
const RETRY_MS = 100;
const FOREVER_MS = 2 ** 50;

export const cutOff = (): BulkheadError =>
  new BulkheadError('runtime_unavailable', 'The server lost touch with its database, and so stopped this work.');

function newTerm(): AbortController {
  const term = new AbortController();
  setMaxListeners(0, term.signal);
  return term;
}

/**
 * This process's name in the database. Its leases, turns and commands count as attended for as long as it is present.
 * `lapse` is emitted once others may have taken them over, and all work under them has to stop.
 */
export class Presence extends EventEmitter<{ lapse: [] }> {
  readonly id = newId('runner');
  /** Set once it starts nothing more that it would have to finish. */
  isLeaving = false;
  readonly #store: Store;
  readonly #disk: string | null;
  readonly #logger: Logger;
  #heartbeat: Repeating | undefined;
  #failure: unknown;
  /** Counted from before the heartbeat was sent, and so never later than the database counts. Undefined once it has passed. */
  #heldUntil: number | undefined = Infinity;
  #deadline: NodeJS.Timeout | undefined;
  #term = newTerm();

  private constructor(store: Store, disk: string | null, logger: Logger) {
    super();
    this.#store = store;
    this.#disk = disk;
    this.#logger = logger;
  }

  static async announce(store: Store, disk: string | null, logger: Logger): Promise<Presence> {
    const presence = new Presence(store, disk, logger);
    const { links, runners } = store;
    if (!links) {
      await runners.renew(presence.id, FOREVER_MS);
      await runners.retireOthers(presence.id);
      return presence;
    }
    await presence.#renew();
    const chore = { everyMs: HEARTBEAT_MS, firstAfterMs: HEARTBEAT_MS, afterFailureMs: RETRY_MS };
    presence.#heartbeat = repeat({ name: 'renew the leases', ...chore, pass: () => presence.#beat(links) }, logger);
    return presence;
  }

  /** Whether its lease still holds. Call before any effect: a process that was frozen does I/O before its timers fire. */
  verify(): boolean {
    if (this.#heldUntil === Infinity) return true;
    if (this.#heldUntil !== undefined && performance.now() >= this.#heldUntil) this.#lapse();
    return this.#heldUntil !== undefined;
  }

  /** Fires at the next `lapse`, and has fired already if the lease does not hold now. */
  get term(): AbortSignal {
    this.verify();
    return this.#term.signal;
  }

  /** Throws unless the database answers. A shared one is not asked again, so that no load makes this wait. */
  async checkDatabase(): Promise<void> {
    if (!this.#store.links) return this.#store.installation.ping();
    if (this.#failure) throw this.#failure;
  }

  async leave(): Promise<void> {
    await this.#heartbeat?.stop();
    clearTimeout(this.#deadline);
    const { links, runners } = this.#store;
    using _patience = links && setTimeout(() => links.hangUp(), ANSWER_MS);
    await runners.retire(this.id);
  }

  async #beat(links: PostgresLinks): Promise<void> {
    let isWaiting = true;
    // After a pause of this process the answer may be there, and is read before an immediate runs.
    using _patience = setTimeout(() => setImmediate(() => isWaiting && links.hangUp()), ANSWER_MS);
    try {
      await this.#renew();
      this.#failure = undefined;
      links.answered();
    } catch (error) {
      throw (this.#failure = error);
    } finally {
      isWaiting = false;
    }
  }

  async #renew(): Promise<void> {
    const until = performance.now() + LEASE_MS;
    await clock.follow(() => this.#store.runners.renew(this.id, LEASE_MS, this.#disk));
    this.verify();
    if (performance.now() >= until) return;
    if (this.#heldUntil === undefined) this.#term = newTerm();
    this.#heldUntil = until;
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => this.#lapse(), until - performance.now());
  }

  #lapse(): void {
    clearTimeout(this.#deadline);
    this.#heldUntil = undefined;
    this.#logger.warn('This server could not renew its leases in time, and stops its runs and commands');
    this.#term.abort(cutOff());
    this.emit('lapse');
  }
}
