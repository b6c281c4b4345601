import { randomBytes } from 'node:crypto';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createDatabase, hasPostgres } from '../../test/support/postgres.ts';
import { createLogger } from '../platform/logger.ts';
import { NewTenant } from '../protocol/tenants.ts';
import { openPostgres, openSqlite } from '../store/dialects.ts';
import { openStore } from '../store/store.ts';
import { Access } from './access.ts';
import type { Issuers } from './issuers.ts';
import { Notices } from './notices.ts';
import { ofToken } from './revocations.ts';
import { SigningKeys } from './signing-keys.ts';
import { Tokens } from './tokens.ts';
import { Vault } from './vault.ts';

describe.each(hasPostgres ? ['sqlite', 'postgres'] : ['sqlite'])('on %s', (kind) => {
  /** A server that hears of changes only when it is told to catch up. */
  async function setUp() {
    const database =
      kind === 'sqlite' ? openSqlite(':memory:') : await openPostgres(await createDatabase(), createLogger('silent'));
    const store = await openStore(database);
    onTestFinished(() => store.close());
    await store.tenants.create(NewTenant.parse({ id: 'a' }));
    const keys = new SigningKeys(store, new Vault(randomBytes(32)));
    await keys.addFirst();
    const [tokens, notices] = [new Tokens(store, keys, 'test'), new Notices(store)];
    const access = new Access({ store, tokens, notices, issuers: {} as Issuers });
    const issue = () => tokens.issue({ tenant: 'a' }, Date.now() + 600_000);
    return { db: database.db, store, tokens, notices, access, issue };
  }

  test("a token costs one signature and one look-up, whatever happens to others'", async () => {
    const { store, tokens, access, issue } = await setUp();
    const { token } = await issue();
    const [verify, find] = [vi.spyOn(tokens, 'verify'), vi.spyOn(store.revocations, 'find')];
    const [caller] = await Promise.all(Array.from({ length: 20 }, async () => access.accept(token)));
    await access.revoke('a', ofToken('another'));
    await access.recheck('b');
    // Not even a promise.
    expect(access.accept(token)).toBe(caller);
    expect([verify.mock.calls.length, find.mock.calls.length]).toEqual([1, 1]);
  });

  test('a revocation that comes between the look-up and its answer is not lost', async () => {
    const { store, access, issue } = await setUp();
    const { token, tokenId } = await issue();
    vi.spyOn(store.revocations, 'find').mockImplementationOnce(
      async () => (await access.revoke('a', ofToken(tokenId)), []),
    );
    await expect(access.accept(token)).rejects.toThrow('revoked');
  });

  test('notices that are posted together are all heard', async () => {
    const { store, notices } = await setUp();
    const unheard = new Set(Array.from({ length: 40 }, (_, n) => `topic ${n}`));
    notices.listen(async (isAbout) => {
      expect(isAbout('never posted')).toBe(false);
      for (const topic of unheard) if (isAbout(topic)) unheard.delete(topic);
    });
    await Promise.all([...unheard].map((topic, n) => (n % 2 ? notices.post(topic) : store.notices.post(topic))));
    await notices.catchUp();
    expect([...unheard]).toEqual([]);
  });

  test('a server that has missed notices doubts every token, and ends only the streams of revoked ones', async () => {
    const { db, store, notices, access, issue } = await setUp();
    const [revoked, kept] = [await issue(), await issue()];
    await notices.post('first');
    const holders = await Promise.all(
      [revoked, kept].map(async ({ token }) => ({ caller: await access.accept(token), abort: vi.fn() })),
    );
    access.watch(() => holders);
    await store.revocations.add('a', ofToken(revoked.tokenId));
    await db.insertInto('notices').values({ seq: 2000, topic: 'much later' }).execute();
    await store.notices.post('the last');
    expect(await store.notices.from(0)).toHaveLength(2);

    await notices.catchUp();
    expect(holders.map(({ abort }) => abort.mock.calls.length)).toEqual([1, 0]);
    await expect(access.accept(revoked.token)).rejects.toThrow('revoked');
  });
});
