import { closeSurely } from '../../test/chaos/close-surely.ts';
import { startPostgres } from '../../test/support/postgres-server.ts';
import { Replicas } from '../../test/support/replicas.ts';

/** Two replicas on a new Postgres that flushes, with one tenant as each of them serves it. */
export async function startReplicas(postgresSettings?: string) {
  await using cleanUp = new AsyncDisposableStack();
  const postgres = cleanUp.use(await startPostgres(postgresSettings));
  const replicas = new Replicas();
  closeSurely(replicas, cleanUp);
  // A busy machine should make the figures worse, and not end the benchmark.
  const env = { BULKHEAD_OVERLOAD_MS: '600000' };
  const { all, model } = await replicas.open(2, { databaseUrl: postgres.url, env });
  // Past the tests' proxies, which run in this process and would wait for it.
  for (const server of all) {
    await server.stop();
    server.env.BULKHEAD_DATABASE_URL = postgres.url;
    await server.start();
  }
  const tenant = await all[0]!.tenant({ limits: { requestsPerMinute: 1_000_000 } });
  const closing = cleanUp.move();
  return {
    postgres,
    model,
    servers: all,
    here: tenant,
    there: all[1]!.as(tenant),
    [Symbol.asyncDispose]: () => closing.disposeAsync(),
  };
}
