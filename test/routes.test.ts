import { beforeAll, describe, expect, test } from 'vitest';
import type { Ids } from './routes/area.ts';
import { walkDelegatedTokens } from './routes/delegated.ts';
import { walkScopes } from './routes/scopes.ts';
import { blanked, missingLike, useWalker } from './routes/walker.ts';
import { describeDatabases, type TestTenant } from './support/server.ts';

// Walks the server's own OpenAPI document, so a new route is covered as soon as it exists. One with a new kind of path
// parameter, or a body that cannot be empty, fails here until a file in routes/areas/ gives it one.

describeDatabases('every route', (database) => {
  const walker = useWalker(database);
  const { server, operations, ask, populate, readEverything, smuggle, newTenant } = walker;
  let tenant: TestTenant;
  let ids: Ids;

  beforeAll(async () => {
    tenant = await newTenant();
    ids = await populate(tenant, 'alice');
  });

  // The scopes are checked before the database is asked anything.
  if (database === 'sqlite') describe('by scope', () => walkScopes(walker));
  describe('with a narrowed token', () => walkDelegatedTokens(walker));

  test("answers for another tenant's ids as for missing ones, and changes nothing of theirs", async () => {
    const before = await readEverything(ids, tenant.token);
    expect(before.filter(({ status }) => status !== 200)).toEqual([]);
    const missing = missingLike(ids);
    for (const operation of operations.filter(({ access, path }) => access !== 'admin' && path.includes('{'))) {
      const stranger = await server.tenant({ providers: ['virtual'] });
      const foreign = await ask(operation, ids, stranger.token);
      expect(foreign).not.toMatchObject({ status: 400 });
      expect(blanked(foreign, ids)).toEqual(blanked(await ask(operation, missing, stranger.token), missing));
    }
    for (const { text, status } of await readEverything(ids, (await newTenant()).token))
      if (status === 200) expect(text).not.toMatch(/private/i);
    expect(await readEverything(ids, tenant.token)).toEqual(before);
  });

  test("takes no other tenant's id in a body or a query either", async () => {
    const stranger = await newTenant();
    const env = { A: { secret: ids.secret! } };
    await expect(stranger.call('createWorkspace', { body: { env } })).rejects.toMatchObject({ type: 'secret_missing' });
    const own = await populate(stranger, 'bob');
    const answers = await smuggle(ids, own, stranger.token);
    expect(answers.filter(({ status }) => status !== 404)).toEqual([]);
    expect(answers).toEqual(await smuggle(missingLike(ids), own, stranger.token));
  });
});
