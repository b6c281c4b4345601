import { sql } from 'kysely';
import { expect, test } from 'vitest';
import { Client } from '../src/client/index.ts';
import { ENTRIES_PER_SLICE } from '../src/store/audit.ts';
import { cli } from './support/cli.ts';
import { useDatabaseOf } from './support/database.ts';
import { bash, describeDatabases, eventually, useServer, type TestTenant } from './support/server.ts';
import { TestSocket } from './support/sockets.ts';

const MARKER = 'marker-4f9a1c77e2';
const idOf = (token: string) => JSON.parse(Buffer.from(token.split('.')[1]!, 'base64url').toString()).jti;
const logOf = async (tenant: Client, query = {}) => (await tenant.call('listAudit', { query })).items;
const setSecret = (tenant: Client, secret: string) =>
  tenant.call('putSecret', { params: { secret }, body: { value: MARKER } });

describeDatabases('the audit log', (kind) => {
  const server = useServer({ database: kind });
  const database = useDatabaseOf(server);
  const bare = () => server.tenant({ providers: [] });

  test('says who did what, in order, and holds no secret and nothing of a neighbour', async () => {
    const [tenant, neighbour] = [await server.tenant({ providers: ['virtual'] }), await bare()];
    await setSecret(tenant, 'TOKEN');
    await tenant.agent('helper', { instructions: MARKER, sandbox: { env: { PLAIN: MARKER } } });
    await server.admin.call('updateTenant', { params: { tenant: tenant.id }, body: { limits: { workspaces: 7 } } });
    const workspace = (await tenant.call('createWorkspace', { body: {} })).id;
    await tenant.call('deleteWorkspace', { params: { workspace } });
    await expect(tenant.call('deleteSecret', { params: { secret: 'NONE' } })).rejects.toThrow('does not exist');

    const actor = { tokenId: idOf(tenant.token) };
    const log = await logOf(tenant);
    expect(log.toReversed()).toMatchObject([
      { action: 'tenant.create', actor: { admin: true }, target: tenant.id, outcome: 'succeeded' },
      { action: 'agent.set', actor, target: 'coder' },
      { action: 'secret.set', actor, target: 'TOKEN', tenant: tenant.id, outcome: 'succeeded' },
      { action: 'agent.set', actor, target: 'helper' },
      { action: 'tenant.update', actor: { admin: true }, details: { limits: { workspaces: 7 } }, outcome: 'succeeded' },
      { action: 'workspace.delete', actor, target: workspace },
      { action: 'secret.delete', actor, target: 'NONE', outcome: 'failed', error: 'secret_not_found' },
    ]);
    expect(JSON.stringify(log)).not.toContain(MARKER);
    expect(await logOf(neighbour)).toMatchObject([{ action: 'tenant.create', target: neighbour.id }]);
    expect((await server.admin.call('listTenantAudit', { params: { tenant: tenant.id } })).items).toEqual(log);
    const admins = await server.admin.call('listAdminAudit', { query: { tenant: tenant.id } });
    expect(admins.items).toEqual(log.filter((entry) => entry.actor.admin));
  });

  test('pages and filters', async () => {
    const tenant = await bare();
    const token = await server.mint({ tenant: tenant.id });
    for (const name of ['A', 'B', 'C']) await setSecret(tenant, name);
    await new Client({ url: server.url, token }).call('deleteSecret', { params: { secret: 'B' } });
    const log = await logOf(tenant);
    const targets = async (query: object) => (await logOf(tenant, query)).map(({ target }) => target);

    const first = await tenant.call('listAudit', { query: { limit: 3 } });
    expect([...first.items, ...(await logOf(tenant, { after: first.next }))]).toEqual(log);
    expect(await targets({ action: 'secret' })).toEqual(['B', 'C', 'B', 'A']);
    expect(await targets({ action: 'secret.set' })).toEqual(['C', 'B', 'A']);
    expect(await targets({ action: 'secre' })).toEqual([]);
    expect(await targets({ actor: idOf(token) })).toEqual(['B']);
    expect(await targets({ target: 'B', outcome: 'succeeded' })).toEqual(['B', 'B']);
    const { at } = log[2]!;
    expect(await logOf(tenant, { since: at })).toEqual(log.filter((entry) => entry.at >= at));
    expect(await logOf(tenant, { until: at })).toEqual(log.filter((entry) => entry.at < at));
  });

  test('a search through a long log finds each entry once, on either side of where it pauses', async () => {
    const tenant = await bare();
    const total = 3 * ENTRIES_PER_SLICE;
    const rare = [total, total - ENTRIES_PER_SLICE + 1, total - ENTRIES_PER_SLICE, 1];
    await sql`
      with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${sql.lit(total)})
      insert into audit (tenant, id, at, action, actor, about, target, details)
      select ${tenant.id}, 'aud_1' || (100000000 + n), n, 'token.create', '{}', null,
        case when n in (${sql.raw(rare.join())}) then 'rare' else 'common' end, '{}' from numbers`.execute(database.db);
    for (const limit of [1, 3, 100]) {
      const found = await Array.fromAsync(tenant.items('listAudit', { query: { target: 'rare', limit } }));
      expect(found.map(({ at }) => at)).toEqual(rare);
    }
  });

  test('records a decision over HTTP and over a WebSocket alike', async () => {
    const tenant = await server.tenant({ providers: ['virtual'] });
    await tenant.agent('careful', { approvals: { bash: 'ask' } });
    const chat = tenant.chat('careful');
    async function nextRequest(tenant: TestTenant) {
      await eventually(async () => (await tenant.call('listRequests', {})).items).toHaveLength(1);
      return (await tenant.call('listRequests', {})).items[0]!.id;
    }
    await chat.send([bash('echo one'), bash('echo two'), { text: 'Done' }]);
    const first = await nextRequest(tenant);
    await tenant.call('decideRequest', { params: { request: first }, body: { approved: true } });
    const second = await nextRequest(tenant);
    const socket = await TestSocket.open(`${server.url}${chat.path}/socket`, tenant.token);
    await socket.ask({ type: 'decision', requestId: second, body: { approved: false } });
    socket.ws.close();

    const call = { agent: 'careful', conversationId: chat.params.id, tool: 'bash' };
    expect(await logOf(tenant, { action: 'approval', actor: idOf(tenant.token), outcome: 'succeeded' })).toMatchObject([
      { target: second, details: { ...call, approved: false } },
      { target: first, details: { ...call, approved: true } },
    ]);
  });

  test('records the tokens that the command line prints, by their id', async () => {
    const tenant = await bare();
    const mint = async (...args: string[]) =>
      (await cli(['token', '--data-dir', server.dataDir, ...args], { env: server.env })).stdout.trim();
    const [own, admin] = await Promise.all([mint('--tenant', tenant.id, '--scope', 'audit:read'), mint('--admin')]);
    const entry = { action: 'token.create', actor: { system: 'command-line' } };
    const [newest] = await logOf(new Client({ url: server.url, token: own }));
    expect(newest).toMatchObject({ ...entry, target: idOf(own), details: { scopes: ['audit:read'] } });
    const { items } = await server.admin.call('listAdminAudit', { query: { target: idOf(admin) } });
    expect(items).toMatchObject([{ ...entry, tenant: null, details: { admin: true } }]);
  });

  test('is refused any change by the database', async () => {
    await setSecret(await bare(), 'A');
    for (const table of ['audit', 'audit_outcomes']) {
      const wipe = kind === 'postgres' ? `truncate ${table}` : `insert or replace into ${table} select * from ${table}`;
      for (const statement of [`update ${table} set target = 'forged'`, `delete from ${table}`, wipe])
        await expect(sql.raw(statement).execute(database.db)).rejects.toThrow('append-only');
    }
  });

  test('keeps an action from happening if it cannot be recorded, and shows an end that it missed as unknown', async () => {
    const tenant = await bare();
    async function without(table: string, work: () => Promise<unknown>) {
      await sql.raw(`alter table ${table} rename to away`).execute(database.db);
      await work().finally(() => sql.raw(`alter table away rename to ${table}`).execute(database.db));
    }
    await without('audit', () =>
      expect(setSecret(tenant, 'UNRECORDED')).rejects.toMatchObject({ type: 'internal_error' }),
    );
    await without('audit_outcomes', () => setSecret(tenant, 'RECORDED'));
    expect((await tenant.call('listSecrets', {})).items).toMatchObject([{ name: 'RECORDED' }]);
    expect(await logOf(tenant, { action: 'secret' })).toMatchObject([{ target: 'RECORDED', outcome: 'unknown' }]);
  });
});
