import { Kysely, PostgresDialect, type PostgresPool, type PostgresPoolClient } from 'kysely';
import { LRUCache } from 'lru-cache';
import { Query, type Connection, type Pool, type QueryConfig } from 'pg';
import { FIND_ROLE, TENANT_SETTING } from './row-security.ts';
import type { Db } from './schema.ts';

/** These touch no row, and some have to work in a transaction that has failed. */
const CONTROLS_TRANSACTION = /^(begin|start transaction|commit|rollback|savepoint|release)\b/;

/** What `pg` asks of a query object, as far as it is changed here. */
interface Submittable extends Query {
  prepare(connection: Connection): void;
  handleCommandComplete(message: unknown, connection: Connection): void;
}
type Callback = (error: Error | null, result: unknown) => void;
const PlainQuery = Query as unknown as new (config: QueryConfig & { queryMode: string }, done: Callback) => Submittable;

/**
 * Sends a statement that returns no row ahead of a query, under the same Sync message. The two then share a round trip
 * and a transaction, which a pooler never splits, and with which the settings end.
 */
class QueryAfter extends PlainQuery {
  readonly #first: QueryConfig<string[]>;
  #firstIsDone = false;

  constructor(first: QueryConfig<string[]>, query: QueryConfig, done: Callback) {
    super({ ...query, queryMode: 'extended' }, done);
    this.#first = first;
  }

  override prepare(connection: Connection): void {
    connection.parse({ name: '', text: this.#first.text, types: [] }, true);
    connection.bind({ values: this.#first.values }, true);
    connection.execute({}, true);
    super.prepare(connection);
  }

  override handleCommandComplete(message: unknown, connection: Connection): void {
    if (this.#firstIsDone) super.handleCommandComplete(message, connection);
    this.#firstIsDone = true;
  }
}

type Settings = [name: string, value: string][];

function setLocally(settings: Settings): QueryConfig<string[]> {
  const calls = settings.map(([name], index) => `set_config('${name}', $${index + 1}, true)`);
  return { text: `select where concat(${calls.join()}) is null`, values: settings.map(([, value]) => value) };
}

/** Gives handles on one pool, each of whose statements says which tenant it is for. */
export function tenantHandles(pool: Pool): (tenant: string) => Db {
  // Looked up on first use, which is after the migration that makes the role.
  let ofUser: Promise<Settings> | undefined;
  async function findRole(): Promise<Settings> {
    const [found] = (await pool.query<{ role: string; schema: string }>(FIND_ROLE)).rows;
    // The usual search path names the schema after the role.
    return Object.entries(found ? { role: found.role, search_path: found.schema } : {});
  }

  const poolFor = (tenant: string): PostgresPool => ({
    options: pool.options,
    end: async () => {},
    async connect() {
      const own = await (ofUser ??= findRole().catch(
        (error: unknown) => ((ofUser = undefined), Promise.reject(error)),
      ));
      const first = setLocally([[TENANT_SETTING, `=${tenant}`], ...own]);
      const client = await pool.connect();
      function query(text: string, values: unknown[]): Promise<unknown> {
        if (CONTROLS_TRANSACTION.test(text)) return client.query(text, values);
        return new Promise((resolve, reject) => {
          client.query(
            new QueryAfter(first, { text, values }, (error, result) => (error ? reject(error) : resolve(result))),
          );
        });
      }
      return { query, release: (broken?: boolean) => client.release(broken) } as PostgresPoolClient;
    },
  });

  const handles = new LRUCache<string, Db>({
    max: 1000,
    memoMethod: (tenant) => new Kysely({ dialect: new PostgresDialect({ pool: poolFor(tenant) }) }),
  });
  return (tenant) => handles.memo(tenant);
}
