import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { sql } from 'kysely';
import { expect, test } from 'vitest';
import { createLogger } from '../../src/platform/logger.ts';
import { openPostgres, openSqlite } from '../../src/store/dialects.ts';
import { bash, call, eventually, type TestServer } from '../support/server.ts';
import { file } from '../support/tree-fixtures.ts';
import { tarOf } from '../support/workspace.ts';
import { accepted, refusedBy, times, type Cluster } from './support.ts';

const [KB, MB] = [1024, 1024 * 1024];

const create = async (client, provider = 'virtual') => ({
  workspace: (await client.call('createWorkspace', { body: { provider } })).id,
});
const upload = (client, params, path: string, bytes: number) =>
  client.call('writeFile', { params: { ...params, path }, body: randomBytes(bytes) });

/** How far a tenant's totals are from the rows that they count, read in one statement. */
export async function drift({ env, dataDir }: TestServer, tenant: string) {
  const url = env.BULKHEAD_DATABASE_URL;
  const { db } = url ? await openPostgres(url, createLogger('silent')) : openSqlite(join(dataDir, 'bulkhead.db'));
  const sum = (what: string, table: string) =>
    `(select coalesce(sum(${what}), 0) from ${table} where tenant = '${tenant}')`;
  const texts = [
    'log.chunks',
    'log.extras',
    'messages.body',
    'entries.body',
    'attachments.data',
    'command_output.pieces',
    'blobs.data',
    'agents.definition',
  ];
  const stored = texts.map((name) => sum(`octet_length(${name})`, name.split('.')[0])).join(' + ');
  const unnamed = sum('octet_length(data)', 'blobs join unnamed_blobs using (tenant, hash)');
  const query = sql.raw<object>(`select
    ${sum('bytes', 'tenant_totals')} + ${sum('uncounted_bytes', 'conversations')} + ${unnamed} - (${stored}) as bytes,
    ${sum('unnamed_bytes', 'tenant_totals')} - ${unnamed} as unnamed,
    ${sum('workspaces', 'tenant_totals')} - ${sum('1', 'workspaces')} as workspaces`);
  const { rows } = await query.execute(db).finally(() => db.destroy());
  return Object.values(rows[0]).map(Number);
}

export function storageTests(cluster: Cluster) {
  test('a burst of requests and conversations never passes workspaces', async () => {
    const { at, used, id } = await cluster.tenant({ workspaces: 4 });
    const talking = Promise.all(
      times(6, (n) =>
        at(n)
          .chat()
          .results([call('write', { path: 'a', content: 'a' })]),
      ),
    );
    const made = await accepted(
      'workspaces',
      times(3, (n) => create(at(n))),
    );
    const refused = (await talking).flat().filter((result) => result.includes('workspaces limit of 4'));
    expect(made.length + 6 - refused.length).toBe(4);
    expect(
      await accepted(
        'workspaces',
        times(4, (n) => create(at(n))),
      ),
    ).toEqual([]);
    const { items } = await at(0).call('listWorkspaces', {});
    expect([items.length, await used('workspaces')]).toEqual([4, 4]);
    const refusal = await at(0).fetch('POST', `/v1/workspaces/${items[0].id}/fork`, {});
    expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([429, null]);

    await at(0).call('deleteWorkspace', { params: { workspace: items[0].id } });
    expect(
      await accepted(
        'workspaces',
        times(8, (n) => create(at(n))),
      ),
    ).toHaveLength(1);
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);
  });

  test('a burst of uploads never passes storageBytes, and a deletion makes room', async () => {
    const { at, used, id } = await cluster.tenant({ storageBytes: MB });
    const places = await Promise.all(times(10, (n) => create(at(n))));
    const put = async (n: number) => {
      if (n % 3 === 0) await upload(at(n), places[n], 'a', 300 * KB);
      else await at(n).call('writeArchive', { params: places[n], body: tarOf({ a: file(randomBytes(300 * KB)) }) });
      return places[n];
    };
    const filled = await accepted('storageBytes', times(10, put));
    expect(filled).toHaveLength(3);
    expect(await used('storageBytes')).toSatisfy((bytes) => bytes > 900 * KB && bytes < 910 * KB);

    await at(0).call('deleteWorkspace', { params: filled[0] });
    await eventually(() => used('storageBytes')).toBeLessThan(610 * KB);
    await at(0).call('deleteFile', { params: { ...filled[1], path: 'a' } });
    await upload(at(0), filled[2], 'b', 600 * KB);
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);
  });

  test('a large upload is refused before it is sent, or else as it comes, and leaves nothing counted', async () => {
    const { at, used, token } = await cluster.tenant({ storageBytes: 6 * MB });
    const empty = await used('storageBytes');
    const params = await create(at(0));
    const url = `${cluster.first.url}/v1/workspaces/${params.workspace}/files/big`;
    for (const [length, sent] of [
      [{ 'content-length': 500 * MB }, 0],
      [{}, 12 * MB],
    ] as const) {
      const unfinished = request(url, { method: 'PUT', headers: { authorization: `Bearer ${token}`, ...length } });
      unfinished.on('error', () => {}).flushHeaders();
      unfinished.write(randomBytes(sent));
      expect((await once(unfinished, 'response'))[0].statusCode).toBe(429);
      unfinished.destroy();
    }
    await eventually(() => used('storageBytes')).toBe(empty);
  });

  test('an upload that pauses through a recount is counted whole', async () => {
    const { at, used, token } = await cluster.tenant({});
    const empty = await used('storageBytes');
    const [params, other] = [await create(at(0)), await create(at(0))];
    const url = `${cluster.first.url}/v1/workspaces/${params.workspace}/files/slow`;
    const slow = request(url, { method: 'PUT', headers: { authorization: `Bearer ${token}` } });
    slow.write(randomBytes(6 * MB));
    await eventually(() => used('storageBytes')).toBeGreaterThanOrEqual(4 * MB);
    await at(1).call('deleteWorkspace', { params: other });
    await eventually(() => used('storageBytes')).toBe(empty);
    expect((await once(slow.end(), 'response'))[0].statusCode).toBe(204);
    expect(await used('storageBytes')).toBeGreaterThan(6 * MB);
  });

  test('a tenant past storageBytes can read and delete, but store nothing', async () => {
    const { at, set, id } = await cluster.tenant({});
    const [client, chat] = [at(0), at(0).chat()];
    const [params, real] = [await create(client), await create(client, 'local')];
    for (const path of ['a', 'b']) await upload(client, params, path, 10 * KB);
    await chat.run([]);
    await set({ storageBytes: KB });
    const exec = (command: string) => client.call('exec', { params, body: { command } });
    const refused = [
      chat.send([]),
      exec('echo more > c'),
      client.call('forkConversation', { params: chat.params, body: { id: 'copy' } }),
      client.call('createSnapshot', { params, body: {} }),
      client.call('startCommand', { params, body: { command: 'yes' } }),
    ];
    expect(await accepted<unknown>('storageBytes', refused)).toEqual([]);

    await upload(client, real, 'a', 10 * KB);
    expect((await client.fetch('GET', `/v1/workspaces/${real.workspace}/archive`)).status).toBe(200);
    await client.call('deleteFile', { params: { ...params, path: 'a' } });
    await exec('rm b');
    expect((await exec('ls')).stdout).toBe('');
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);
  });

  test('files that workspaces share cannot be swapped for new ones past storageBytes', async () => {
    const { at, set, used } = await cluster.tenant({});
    const [one, other] = [await create(at(0)), await create(at(0))];
    const exec = (params, command: string) => at(0).call('exec', { params, body: { command } });
    for (const params of [one, other]) await exec(params, 'seq 20000 > a');
    const full = await used('storageBytes');
    await set({ storageBytes: full });
    await expect(exec(other, 'seq 2 20000 > a')).rejects.toMatchObject(refusedBy('storageBytes'));
    await exec(other, ': > a');
    expect(await used('storageBytes')).toBeLessThan(full + KB);
  });

  test("a burst of agents' definitions never passes storageBytes, and they count until they are deleted", async () => {
    const { at, used, id } = await cluster.tenant({ storageBytes: 100 * KB });
    const before = await used('storageBytes');
    const define = async (n: number, name = `large-${n}`) => (
      await at(n).agent(name, { instructions: 'é'.repeat(15 * KB) }),
      name
    );
    const names = await accepted('storageBytes', times(6, define));
    expect(names).toHaveLength(3);
    await Promise.all(times(4, (n) => define(n, names[0])));
    for (const name of names) await at(0).call('deleteAgent', { params: { name } });
    expect(await used('storageBytes')).toBe(before);
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);
  });

  test('an agent is told when its files do not fit, and can remove some', async () => {
    const { at } = await cluster.tenant({ storageBytes: 150 * KB });
    const results = await at(0)
      .chat()
      .results([bash('seq 20000 > a'), bash('seq 20001 > b'), bash('ls; rm a')]);
    expect(results).toEqual(['[No output.]', expect.stringContaining('storageBytes limit'), 'a\n']);
  });

  test('messages, attachments, forks and output count, and all of it goes with them', async () => {
    const { at, used, id } = await cluster.tenant({ storageBytes: MB });
    const empty = await used('storageBytes');
    const image = (bytes: number) => ({
      attachments: [{ type: 'image', mimeType: 'image/png', data: randomBytes(bytes).toString('base64') }],
    });
    const chat = at(0).chat();
    await expect(chat.send([], image(MB))).rejects.toMatchObject(refusedBy('storageBytes'));
    await chat.run([bash('echo é > a'), { text: 'Grüße', pieces: 3, gapMs: 30 }], image(50 * KB));
    await at(1).call('forkConversation', { params: chat.params, body: { id: 'copy' } });
    const before = await used('storageBytes');
    expect(before).toBeGreaterThan(100 * KB);
    const params = { workspace: (await chat.info()).workspaceId! };
    const { id: command } = await at(0).call('startCommand', { params, body: { command: 'seq 20000' } });
    await at(0).call('getCommand', { params: { ...params, command }, query: { waitMs: 30_000 } });
    expect(await used('storageBytes')).toBeGreaterThan(before + 100 * KB);
    expect(await drift(cluster.first, id)).toEqual([0, 0, 0]);

    for (const id of [chat.params.id, 'copy'])
      await at(1).call('deleteConversation', { params: { name: 'coder', id } });
    await eventually(() => used('storageBytes')).toBe(empty);
  });
}
