import { once } from 'node:events';
import { createFlueClient } from '@flue/sdk';
import { beforeAll, expect, test } from 'vitest';
import { WebSocket, type ClientOptions } from 'ws';
import { Cors } from '../src/control-plane/http/cors.ts';
import { script } from './support/scripted-model.ts';
import { useServer, type TestServer, type TestTenant } from './support/server.ts';

const APP = 'https://app.example.com';
const closed = useServer();
const open = useServer({ env: { BULKHEAD_CORS_ORIGINS: 'HTTPS://App.example.com:443/, tauri://localhost' } });
let tenant: TestTenant;
beforeAll(async () => {
  tenant = await open.tenant();
});

const allowed = ({ headers }: Response) => headers.get('access-control-allow-origin');
const preflight = (url: string, origin: string, method = 'POST', headers = 'authorization') =>
  fetch(url, {
    method: 'OPTIONS',
    headers: { origin, 'access-control-request-method': method, 'access-control-request-headers': headers },
  });

/** Asks first and hides headers, as the Fetch standard has a browser do. */
async function fetchAsPage(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const names = [...request.headers.keys()];
  const asked = await preflight(request.url, APP, request.method, names.join());
  const listed = ({ headers }: Response, name: string) => headers.get(`access-control-${name}`)!.split(/, ?/);
  expect([asked.status, allowed(asked)]).toEqual([204, APP]);
  expect(listed(asked, 'allow-methods')).toContain(request.method);
  expect(listed(asked, 'allow-headers')).toEqual(expect.arrayContaining(names));

  request.headers.set('origin', APP);
  const response = await fetch(request);
  expect([allowed(response), response.headers.get('vary')]).toEqual([APP, expect.stringContaining('origin')]);
  const visible = ['cache-control', 'content-length', 'content-type', ...listed(response, 'expose-headers')];
  const headers = [...response.headers].filter(([name]) => visible.includes(name));
  return Object.defineProperty(new Response(response.body, { status: response.status, headers }), 'url', {
    value: response.url,
  });
}

test('is closed unless the origin is listed', async () => {
  const others = [
    'https://app.example.com.evil.test',
    'http://app.example.com',
    'https://app.example.com:8443',
    'null',
  ];
  for (const [server, origin] of [[closed, APP] as const, ...others.map((origin) => [open, origin] as const)]) {
    expect(allowed(await preflight(`${server.url}/v1/agents`, origin))).toBeNull();
    expect(allowed(await fetch(`${server.url}/healthz`, { headers: { origin } }))).toBeNull();
  }
  const own = await preflight(`${open.url}/v1/agents`, 'tauri://localhost');
  expect([allowed(own), own.headers.get('access-control-allow-credentials')]).toEqual(['tauri://localhost', null]);
});

test.each(['sse', 'long-poll'] as const)('a page can use @flue/sdk with %s', async (live) => {
  const client = createFlueClient({ url: open.url + tenant.chat().path, token: tenant.token, fetch: fetchAsPage });
  const receipt = await client.send({ message: { kind: 'user', body: script([{ text: 'Hello, page', pieces: 3 }]) } });
  const observation = client.observe({ live });
  const stop = observation.subscribe(() => {});
  expect(await client.read(receipt)).toMatchObject({ text: 'Hello, page' });
  await client.wait(await client.send({ message: { kind: 'user', body: script([{ echo: true }]) } }));
  await expect.poll(() => observation.getSnapshot().conversation?.messages.length, { timeout: 30_000 }).toBe(4);
  stop();
  observation.close();
});

test('a page can read refusals and attachments', async () => {
  const chat = tenant.chat();
  await chat.run([], { attachments: [{ type: 'image', mimeType: 'image/png', data: 'AAAA' }] });
  const { id } = (await chat.history()).messages[0]!.parts.find((part) => part.type === 'file')!;
  const get = async (path: string, token = tenant.token) =>
    (await fetchAsPage(open.url + path, { headers: { authorization: `Bearer ${token}` } })).status;
  const statuses = [
    get(`${chat.path}/attachments/${id}`),
    get('/v1/agents', 'wrong'),
    get('/v1/tenants'),
    get('/nothing'),
  ];
  expect(await Promise.all(statuses)).toEqual([200, 401, 403, 404]);
});

async function handshake(server: TestServer, query: string, options: ClientOptions) {
  const socket = new WebSocket(`${server.url}/v1/agents/coder/a/socket${query}`, options);
  return once(socket, 'open').then(
    () => (socket.close(), 'open'),
    ({ message }) => message.slice(-3),
  );
}

test('a page of any origin opens a WebSocket with a ticket', async () => {
  const [holder, params] = [await closed.tenant(), { name: 'coder', id: 'a' }];
  const { ticket } = await holder.call('createConversationTicket', { params, body: {} });
  expect(await handshake(closed, `?ticket=${ticket}`, { origin: APP })).toBe('open');
});

test("a token, which a proxy may have added, opens one only from a listed origin, the server's own, or none", async () => {
  const outcome = (origin?: string) =>
    handshake(open, '', { origin, headers: { authorization: `Bearer ${tenant.token}` } });
  for (const origin of [APP, open.url, undefined]) expect(await outcome(origin)).toBe('open');
  for (const origin of ['https://other.example.com', 'null']) expect(await outcome(origin)).toBe('403');
});

test.each(['app.example.com', 'https://app.example.com/path', 'https://*.example.com', 'null', 'localhost:3000'])(
  '%s is not taken for an origin',
  (entry) => expect(() => new Cors([entry])).toThrow('is not an origin'),
);
