import { sql } from 'kysely';
import { expect, test } from 'vitest';
import { DAY_MS } from '../src/protocol/durations.ts';
import { Retention } from '../src/protocol/tenants.ts';
import { firstIdAt } from '../src/store/audit.ts';
import { rowsOf, useDatabaseOf } from './support/database.ts';
import { bash, describeDatabases, eventually, useServer } from './support/server.ts';
import { ApiWorkspace } from './support/workspace.ts';

const LONG_AGO = Date.now() - 100 * DAY_MS;
const THIRTY_DAYS = Object.fromEntries(Object.keys(Retention.shape).map((name) => [name, 30]));

describeDatabases('retention', (kind) => {
  const server = useServer({ database: kind, env: { BULKHEAD_SWEEP_EVERY_MS: '200' } });
  const database = useDatabaseOf(server);

  /** Old things that nothing needs, old ones that something does, and new ones. */
  async function aged() {
    const tenant = await server.tenant({ providers: ['virtual'] });
    const { id } = tenant;
    const own = server.installation.store.forTenant(id);
    const workspace = () => ApiWorkspace.create(tenant);
    const [unused, busy, named, usedAgain] = [
      await workspace(),
      await workspace(),
      await workspace(),
      await workspace(),
    ];
    await tenant.chat('coder', 'idle').run([bash('echo hello > file'), { text: 'Done' }]);
    await tenant.agent('careful', { approvals: { bash: 'ask' } });
    await tenant.chat('careful', 'waiting').send([bash('true')]);
    await eventually(async () => (await tenant.chat('careful', 'waiting').info()).waiting).toBe(true);
    await busy.ended(await busy.start('echo ended'));
    const running = await busy.start('sleep 600');
    const [, needed] = [await unused.snapshot(), await unused.snapshot()];
    await tenant.agent('attached', { sandbox: { workspace: named.id } });
    await tenant.agent('seeded', { sandbox: { snapshot: needed.id } });
    await own.usage.add([{ at: LONG_AGO, subject: {}, amounts: { turns: 1 } }]);
    const entry = {
      tenant: id,
      id: firstIdAt(LONG_AGO),
      at: LONG_AGO,
      action: 'old.entry',
      actor: '{}',
      about: id,
      target: null,
      details: '{}',
    };
    await server.installation.store.audit.begin(entry);
    await server.installation.store.audit.finish(entry, { error: null, target: null, details: '{}' });
    for (const released of [0, 1] as const) {
      const review = {
        tenant: id,
        id: `rev_${released}`,
        state: 'completed',
        released,
        created_at: LONG_AGO,
        updated_at: LONG_AGO,
        request: '{}',
        conversations: '[]',
      } as const;
      await database.db.insertInto('reviews').values(review).execute();
    }
    for (const place of [
      'conversations.updated_at',
      'workspaces.created_at',
      'snapshots.created_at',
      'commands.ended_at',
    ]) {
      const [table, column] = place.split('.');
      await sql
        .raw(`update ${table} set ${column} = ${LONG_AGO} where tenant = '${id}' and ${column} is not null`)
        .execute(database.db);
    }
    await usedAgain.names();
    await tenant.chat('coder', 'new').run([{ text: 'Done' }]);
    const fresh = await usedAgain.snapshot();
    const kept = {
      conversations: ['new', 'waiting'],
      workspaces: [busy.id, named.id, usedAgain.id],
      snapshots: [needed.id, fresh.id],
      commands: [running],
      reviews: ['rev_0'],
    };
    return { tenant, kept };
  }

  async function contentsOf(tenant: string) {
    const rows = await rowsOf(database, tenant);
    const ids = (table: string, fits = (_row) => true) =>
      rows[table]!.filter(fits)
        .map(({ id }) => id as string)
        .sort();
    const [idle] = ids('conversations', ({ id }) => id === 'idle');
    const living = rows.conversations!.filter(({ id }) => id !== idle).map(({ uid }) => uid);
    return {
      conversations: ids('conversations'),
      workspaces: ids('workspaces', ({ conversation }) => !living.includes(conversation)),
      snapshots: ids('snapshots'),
      commands: ids('commands'),
      reviews: ids('reviews'),
      output: rows.command_output!.length,
      oldUsage: rows.usage!.filter(({ start }) => Number(start) <= LONG_AGO).length,
      oldAudit: [...rows.audit!, ...rows.audit_outcomes!].filter(({ at }) => at === LONG_AGO).length,
    };
  }

  test('deletes what is old and unused, only for a tenant that asked, and records that', async () => {
    const [{ tenant, kept }, neighbour] = await Promise.all([aged(), aged()]);
    const untouched = await contentsOf(neighbour.tenant.id);
    expect(untouched).toMatchObject({
      conversations: { length: 3 },
      workspaces: { length: 5 },
      output: 1,
      oldUsage: 2,
      oldAudit: 2,
    });
    const usage = (await tenant.call('getUsage', {})).total.turns;
    await server.admin.call('updateTenant', { params: { tenant: tenant.id }, body: { retention: THIRTY_DAYS } });

    const recorded = async () =>
      (await tenant.call('listAudit', { query: { action: 'retention', outcome: 'succeeded' } })).items;
    await eventually(async () =>
      (await recorded()).map(({ target, details }) => `${target} ${String(details.count)}`).sort(),
    ).toEqual(['audit 1', 'commands 1', 'conversations 1', 'reviews 1', 'snapshots 1', 'usage 2', 'workspaces 1']);
    await eventually(() => contentsOf(tenant.id)).toEqual({ ...kept, output: 0, oldUsage: 0, oldAudit: 0 });
    expect((await tenant.call('getUsage', {})).total.turns).toBe(usage);
    expect(await contentsOf(neighbour.tenant.id)).toEqual(untouched);
    await expect(sql`delete from audit where tenant = ${tenant.id}`.execute(database.db)).rejects.toThrow(
      'append-only',
    );
  });
});
