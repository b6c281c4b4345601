import { startPostgres } from '../../test/support/postgres-server.ts';
import { TestServer } from '../../test/support/server.ts';

export const DATABASES = ['sqlite', 'postgres'];

/** A new server with a new database that flushes. `cleanUp` ends both. */
export async function openServer(cleanUp, database, env) {
  const shared = database === 'postgres' && { BULKHEAD_DATABASE_URL: cleanUp.use(await startPostgres()).url };
  const server = await new TestServer().open({ env: { ...shared, ...env } });
  cleanUp.defer(() => server.close());
  return server;
}

/** A tenant without limits, on such a server. */
export async function openTenant(cleanUp, database, env) {
  const server = await openServer(cleanUp, database, env);
  return server.tenant({ limits: { requestsPerMinute: null, openStreams: null } });
}
