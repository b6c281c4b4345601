import { beforeAll, expect, test, vi } from 'vitest';
import { SCOPES } from '../src/protocol/scopes.ts';
import { script } from './support/scripted-model.ts';
import { bash, describeDatabases, MODEL, useServer, type TestServer, type TestTenant } from './support/server.ts';
import { gatedWorkflow, TestSocket } from './support/sockets.ts';

// Walks the server's own OpenAPI document, so a new route is covered as soon as it exists. One with a new kind of path
// parameter, or a body that cannot be empty, fails here until it has been given one below.

const BODIES = {
  putAgent: () => ({ model: MODEL, instructions: 'Taken over' }),
  putSecret: () => ({ value: 'overwritten' }),
  sendMessage: () => ({ kind: 'user', body: 'Hello' }),
  forkConversation: () => ({ id: 'copy' }),
  exec: () => ({ command: 'rm private.txt' }),
  startCommand: () => ({ command: 'rm private.txt' }),
  decideRequest: () => ({ approved: true }),
  answerRequest: () => ({ output: 'forged' }),
  restoreWorkspace: (ids) => ({ snapshot: ids.snapshot }),
};

/** Makes one of everything that a path can name. */
async function populate(tenant: TestTenant) {
  await tenant.agent('private');
  await tenant.call('putSecret', { params: { secret: 'PRIVATE' }, body: { value: 'private' } });
  const chat = tenant.chat('private', 'private');
  const attachments = [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }];
  await chat.run([{ text: 'private' }], { attachments });
  const attachment = (await chat.history()).messages[0]!.parts.find((part) => part.type === 'file')!.id;
  const params = { workspace: (await tenant.call('createWorkspace', { body: { labels: { private: 'yes' } } })).id };
  await tenant.call('writeFile', { params: { ...params, path: 'private.txt' }, body: 'private' });
  const snapshot = (await tenant.call('createSnapshot', { params, body: {} })).id;
  const command = (await tenant.call('startCommand', { params, body: { command: 'echo private' } })).id;
  await tenant.call('getCommand', { params: { ...params, command }, query: { waitMs: 30_000 } });
  const input = script([bash('echo private')]);
  const run = (await tenant.call('startRun', { params: { name: 'gated' }, body: { input } })).id;
  await vi.waitUntil(async () => (await tenant.call('getRun', { params: { run } })).state === 'waiting', 30_000);
  const request = (await tenant.call('listRequests', {})).items[0]!.id;
  const named = { tenant: tenant.id, name: 'private', id: 'private', secret: 'PRIVATE', path: 'private.txt' };
  return { ...named, ...params, attachment, snapshot, command, run, request };
}

describeDatabases('every route', (database) => {
  const server: TestServer = useServer(() => ({ database, env: gatedWorkflow(server) }));
  let operations;
  let owner: TestTenant;
  let ids: Record<string, string>;

  beforeAll(async () => {
    const { paths } = await (await fetch(`${server.url}/openapi.json`)).json();
    const all = Object.entries<object>(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), ...operation })),
    );
    // Those that take a signature in place of a token are tested with the service that signs.
    operations = all.filter(({ security }) => security.length > 0);
    owner = await server.tenant({ programs: ['gated'] });
    ids = await populate(owner);
  });

  async function ask(operation, values: Record<string, string>, token?: string) {
    const path = operation.path.replaceAll(
      /\{(\w+)\}/g,
      (_, name) => values[name] ?? expect.unreachable(`No ${name} to try`),
    );
    const body = operation.requestBody && JSON.stringify(BODIES[operation.operationId]?.(values) ?? {});
    const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
    const response = await fetch(server.url + path, { method: operation.method, headers, body });
    const reply = { route: operation.operationId, status: response.status, text: await response.text() };
    if (reply.status !== 426) return reply;
    const socket = await TestSocket.open(server.url + path, token);
    socket.ws.close();
    const [first] = socket.frames;
    return { ...reply, status: first ? 200 : (await socket.closed).code - 4000, text: JSON.stringify(first ?? {}) };
  }

  const accessOf = (operation) => operation.security[0].token[0];
  const readEverything = async (token: string) => {
    const reads = operations.filter((operation) => operation.method === 'GET' && accessOf(operation) !== 'admin');
    // An archive holds the time at which it was made.
    return Promise.all(
      reads.filter(({ operationId }) => operationId !== 'readArchive').map((read) => ask(read, ids, token)),
    );
  };

  test('wants a valid token', async () => {
    expect(operations.length).toBeGreaterThan(40);
    for (const operation of operations) {
      for (const token of [undefined, `${owner.token.slice(0, -4)}AAAA`]) {
        expect(await ask(operation, ids, token)).toMatchObject({ status: 401 });
      }
    }
  });

  test('wants its own scope, and keeps admins and tenants apart', async () => {
    const admin = await server.mint({ admin: true });
    for (const operation of operations) {
      const access = accessOf(operation);
      const others = await server.mint({ tenant: owner.id, scopes: SCOPES.filter((scope) => scope !== access) });
      for (const token of access === 'admin' ? [others] : [others, admin]) {
        expect(await ask(operation, ids, token)).toMatchObject({ status: 403 });
      }
    }
  });

  test("answers for another tenant's ids as for missing ones, and changes nothing of theirs", async () => {
    const before = await readEverything(owner.token);
    expect(before.filter(({ status }) => status !== 200)).toEqual([]);
    const missing = Object.fromEntries(Object.entries(ids).map(([name, id]) => [name, `${id}_0`]));
    const alike = ({ text, ...rest }, values) => ({
      ...rest,
      text: Object.values<string>(values)
        .sort((a, b) => b.length - a.length)
        .reduce((blanked, id) => blanked.replaceAll(id, 'ID'), text)
        .replaceAll(/tkt_[\w-]+/g, 'TICKET')
        .replaceAll(/\d{13}/g, 'TIME'),
    });

    for (const operation of operations.filter(
      (operation) => accessOf(operation) !== 'admin' && operation.path.includes('{'),
    )) {
      const stranger = await server.tenant({ providers: ['virtual'] });
      const foreign = await ask(operation, ids, stranger.token);
      expect(foreign).not.toMatchObject({ status: 400 });
      expect(alike(foreign, ids)).toEqual(alike(await ask(operation, missing, stranger.token), missing));
    }
    const stranger = await server.tenant();
    for (const { text, status } of await readEverything(stranger.token))
      if (status === 200) expect(text).not.toMatch(/private/i);
    expect(await readEverything(owner.token)).toEqual(before);
  });

  test("takes no other tenant's id in a body or a query either", async () => {
    const stranger = await server.tenant();
    const own = { workspace: (await stranger.call('createWorkspace', { body: {} })).id };
    const sendWith = (sandbox) =>
      stranger.call('sendMessage', {
        params: { name: 'coder', id: 'x' },
        body: { kind: 'user', body: script([]), sandbox },
      });
    const { snapshot, workspace } = ids;
    const attempts = [
      [() => stranger.call('createWorkspace', { body: { snapshot } }), 'snapshot_not_found'],
      [() => stranger.call('createWorkspace', { body: { env: { A: { secret: 'PRIVATE' } } } }), 'secret_missing'],
      [() => stranger.call('restoreWorkspace', { params: own, body: { snapshot } }), 'snapshot_not_found'],
      [() => stranger.open('diffWorkspace', { params: own, query: { since: snapshot } }), 'snapshot_not_found'],
      [() => stranger.agent('a', { sandbox: { snapshot } }), 'snapshot_not_found'],
      [() => stranger.agent('a', { sandbox: { workspace } }), 'workspace_not_found'],
      [() => sendWith({ snapshot }), 'snapshot_not_found'],
      [() => sendWith({ workspace }), 'workspace_not_found'],
    ] as const;
    for (const [attempt, type] of attempts) await expect(attempt()).rejects.toMatchObject({ type });
  });
});
