import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { TestServer, TestTenant, useServer, type Database } from '../support/server.ts';

const AGENTS = join(import.meta.dirname, '../fixtures/limits');

/** The model counts its faults by script, so each has a text of its own. */
export const hanging = () => [{ text: crypto.randomUUID(), faults: ['hang' as const] }];
export const times = <Value>(count: number, make: (n: number) => Value) =>
  Array.from({ length: count }, (_, n) => make(n));

export type Cluster = ReturnType<typeof useCluster>;

/** One server on SQLite, and two on Postgres. */
export function useCluster(database: Database) {
  const first = useServer({ database, env: { BULKHEAD_AGENTS: AGENTS } });
  const servers = [first];
  beforeAll(async () => {
    if (database === 'postgres') servers.push(await new TestServer().open({ env: first.env }));
  });
  // Closing would list each tenant's workspaces, which the first server sees to.
  afterAll(async () => {
    await servers[1]?.stop('SIGKILL');
    await servers[1]?.close();
  });

  return {
    first,
    servers,
    async tenant(limits: object) {
      const { id, token } = await first.tenant({ limits, programs: ['*'] });
      const clients = servers.map((server) => new TestTenant(server, id, token));
      return {
        id,
        token,
        /** The tenant as the nth request of a burst meets it: the servers take turns. */
        at: (n: number) => clients[n % clients.length]!,
        used: async (name: string) => (await clients[0]!.call('getLimits', {}))[name].used,
        set: (limits: object) => first.admin.call('updateTenant', { params: { tenant: id }, body: { limits } }),
      };
    },
    /** A command for `local` that prints how many of its kind are running. */
    headCount() {
      const folder = mkdtempSync(join(first.folder, 'present-'));
      return `touch ${folder}/$$; sleep 0.1; ls ${folder} | wc -l; rm ${folder}/$$`;
    },
  };
}

export const refusedBy = (limit: string) => ({
  type: 'limit_exceeded',
  message: expect.stringContaining(limit),
  meta: { limit },
});

/** The values of the requests that went through. All others must have been refused by this limit. */
export async function accepted<Value>(limit: string, burst: Promise<Value>[]) {
  const outcomes = await Promise.allSettled(burst);
  for (const outcome of outcomes)
    if (outcome.status === 'rejected') expect(outcome.reason).toMatchObject(refusedBy(limit));
  return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
}
