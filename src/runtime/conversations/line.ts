import type { Logger } from '../../platform/logger.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';

/** A tenant starts this many runs in one commit, so that its backlog does not fill the commits of others. */
const AT_ONCE = 16;

export interface LineOptions {
  store: Store;
  logger: Logger;
  /** Those that this server has. */
  disks: readonly string[];
  /** How many more of this tenant's runs this server would take. */
  roomFor(tenant: string): number;
  /** Tries to start it, and resolves with whether it has left the line. */
  take(row: ConversationRow): Promise<boolean>;
}

/** Starts the conversations that wait for a slot, oldest first. The line itself is in the database. */
export class Line {
  readonly #options: LineOptions;
  /** Tenants that may have someone in line. */
  readonly #backlogs = new Set<string>();
  /** Those that wait for room on this server, in the order of their turns. */
  readonly #crowdedOut = new Set<string>();
  /** Those that are being served, and whether that has to be done again. */
  readonly #serving = new Map<string, boolean>();

  constructor(options: LineOptions) {
    this.#options = options;
  }

  /** Call when one of the tenant's conversations is in line. */
  joined(tenant: string): void {
    this.#backlogs.add(tenant);
    this.#serve(tenant);
  }

  /** Call when one of the tenant's slots has come free. */
  freed(tenant: string): void {
    const [turn] = this.#crowdedOut;
    if (turn !== undefined && this.#crowdedOut.delete(turn)) this.#serve(turn);
    if (turn === tenant) return;
    if (turn !== undefined && this.#backlogs.has(tenant)) this.#crowdedOut.add(tenant);
    // Another server may have put someone in line.
    else if (this.#backlogs.has(tenant) || this.#options.store.shared) this.#serve(tenant);
  }

  #serve(tenant: string): void {
    const isServed = this.#serving.has(tenant);
    this.#serving.set(tenant, true);
    if (!isServed) void this.#serveWhileWanted(tenant);
  }

  async #serveWhileWanted(tenant: string): Promise<void> {
    try {
      while (this.#serving.get(tenant)) {
        this.#serving.set(tenant, false);
        if (await this.#startSome(tenant)) this.#serving.set(tenant, true);
      }
    } catch (err) {
      this.#options.logger.debug({ err, tenant }, 'Could not start queued work; the next look for work tries again');
    } finally {
      this.#serving.delete(tenant);
    }
  }

  /** Resolves with whether more may be ready to start. */
  async #startSome(tenant: string): Promise<boolean> {
    const { store } = this.#options;
    const room = Math.min(AT_ONCE, this.#options.roomFor(tenant));
    if (room <= 0) {
      if (this.#backlogs.has(tenant)) this.#crowdedOut.add(tenant);
      return false;
    }
    const limit = (await store.tenants.limitsOf(tenant)).concurrentRuns ?? Infinity;
    if (limit === Infinity && !this.#backlogs.has(tenant)) return false;
    const next = await store.runners.nextInLine(tenant, room, this.#options.disks);
    if (next.length === 0) {
      if (!this.#serving.get(tenant)) this.#backlogs.delete(tenant);
      return false;
    }
    this.#backlogs.add(tenant);
    const load = limit === Infinity ? undefined : await store.forTenant(tenant).tally();
    const free = load ? Math.max(0, limit - load.running - load.returning) : room;
    const left = await Promise.all(next.slice(0, free).map((row) => this.#options.take(row)));
    return left.includes(true);
  }
}
