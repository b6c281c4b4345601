import type { Socket } from 'node:net';
import { Kysely, PostgresDialect } from 'kysely';
import { Client, Pool, TypeOverrides, types, type ClientConfig, type PoolClient } from 'pg';
import type { Logger } from '../platform/logger.ts';
import type { Db } from './schema.ts';

export interface PostgresOptions {
  /** Reaches Postgres itself, where the usual URL leads to a pooler. */
  directUrl?: string | undefined;
  poolSize?: number;
}

/**
 * A server that freezes in a transaction must not hold its locks for longer than its leases. This is no setting of the
 * connection, since a pooler refuses those.
 */
const BEGIN = 'begin; set local idle_in_transaction_session_timeout = 5000';
const CONNECT_MS = 10_000;
const LISTEN_MS = 3000;
const GOODBYE_MS = 1000;
/** A statement's connection counts as dead once it has carried nothing for this many calls of `answered`. */
const SILENT_BEATS = 20;

const noAnswer = (): Error => Object.assign(new Error('Postgres does not answer'), { code: 'ETIMEDOUT' });

/** What is used of `pg` beyond its types. */
type Inner = Client & { readyForQuery?: boolean; connection: { stream: Socket } };
type AnyFunction = (...values: unknown[]) => never;

/** Knows how long its callers wait for a connection. */
class TimedPool extends Pool {
  readonly waiting = new Set<{ since: number }>();

  override connect(...callback: []): Promise<PoolClient> {
    // `Pool.query` calls it in this way.
    if (callback.length > 0) return super.connect(...callback);
    const waiter = { since: performance.now() };
    this.waiting.add(waiter);
    return super.connect().finally(() => this.waiting.delete(waiter));
  }
}

/** All of one process's connections to Postgres. Neither TCP nor `pg` notices a peer that has stopped answering. */
export class PostgresLinks {
  readonly pool: TimedPool;
  /** For the group commit and the tenants' limits that it needs, which would otherwise wait behind every read. */
  readonly commits: Db;
  /** For the heartbeat, wake-ups and the look for aborts. Each asks one thing at a time, so none ever waits. */
  readonly urgent: Db;
  readonly #directUrl: string;
  readonly #clients = new Map<Inner, { bytes: number; silentBeats: number }>();
  readonly #Client = this.#clientClass(() => this.#isHungUp);
  #isHungUp = false;

  constructor(url: string, logger: Logger, { directUrl = url, poolSize = 10 }: PostgresOptions) {
    this.#directUrl = directUrl;
    const overrides = new TypeOverrides();
    overrides.setTypeParser(types.builtins.INT8, Number);
    const settings = { connectionString: url, types: overrides, connectionTimeoutMillis: CONNECT_MS, keepAlive: true };
    const open = (max: number, Client: new () => Client) =>
      new TimedPool({ ...settings, max, Client }).on('error', (error) =>
        logger.warn({ reason: error.message }, 'Lost a database connection'),
      );
    const [commits, urgent] = [open(2, this.#Client), open(3, this.#clientClass())];
    this.commits = new Kysely({ dialect: new PostgresDialect({ pool: commits }) });
    this.urgent = new Kysely({ dialect: new PostgresDialect({ pool: urgent }) });
    this.pool = open(poolSize, this.#Client);

    const end = this.pool.end.bind(this.pool);
    this.pool.end = async () => {
      // No heartbeat is left to notice a statement that hangs.
      using _deadline = setTimeout(() => this.hangUp(), CONNECT_MS);
      await Promise.all([end(), commits.end(), urgent.end()]);
    };
  }

  /** For how long the first caller in line for a connection has waited. */
  get waitMs(): number {
    const [first] = this.pool.waiting;
    return first ? performance.now() - first.since : 0;
  }

  /** Fails all that is under way, and all later statements but urgent ones until `answered`. */
  hangUp(): void {
    this.#isHungUp = true;
    for (const client of this.#clients.keys()) client.connection.stream.destroy(noAnswer());
  }

  /** Call with each heartbeat that got through. */
  answered(): void {
    this.#isHungUp = false;
    for (const [client, seen] of this.#clients) {
      const { stream } = client.connection;
      const bytes = stream.bytesRead + stream.bytesWritten;
      seen.silentBeats = client.readyForQuery || bytes !== seen.bytes ? 0 : seen.silentBeats + 1;
      seen.bytes = bytes;
      if (seen.silentBeats >= SILENT_BEATS) stream.destroy(noAnswer());
    }
  }

  /** On a connection of its own. `onEnd` is called if that is known to have broken. */
  async listen(channel: string, onPayload: (payload: string) => void, onEnd: () => void): Promise<Disposable> {
    const timeouts = { connectionTimeoutMillis: LISTEN_MS, query_timeout: LISTEN_MS };
    const client = new this.#Client({ connectionString: this.#directUrl, ...timeouts });
    using cleanUp = new DisposableStack();
    cleanUp.defer(() => void client.off('end', onEnd).end());
    client.on('notification', ({ payload = '' }) => onPayload(payload));
    await client.connect();
    await client.query(`listen ${channel}`);
    client.on('end', onEnd);
    return cleanUp.move();
  }

  #clientClass(isRefused = () => false): new (config?: ClientConfig) => Client {
    const clients = this.#clients;
    return class extends Client {
      override connect(callback?: unknown): never {
        if (isRefused())
          return (
            callback ? process.nextTick(callback as AnyFunction, noAnswer()) : Promise.reject(noAnswer())
          ) as never;
        clients.set(this as unknown as Inner, { bytes: 0, silentBeats: 0 });
        this.once('end', () => clients.delete(this as unknown as Inner));
        // Without a listener, a connection that breaks between two queries would end the process.
        this.on('error', () => {});
        return (super.connect as AnyFunction)(callback);
      }

      override query(text: unknown, ...rest: unknown[]): never {
        return (super.query as AnyFunction)(text === 'begin' ? BEGIN : text, ...rest);
      }

      override end(...callback: unknown[]): never {
        // A socket that is silently dead would wait for the other end's goodbye for ever.
        const { stream } = (this as unknown as Inner).connection;
        setTimeout(() => stream.destroy(), GOODBYE_MS).unref();
        return (super.end as AnyFunction)(...callback);
      }
    };
  }
}
