import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { SCRIPTED_KEY, type ScriptedModel, startScriptedModel } from '../../../test/support/scripted-model.ts';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { callsOf, type Entry } from '../history.ts';
import { createModelCatalog, MODEL_KEY_NAMES, scrubModelEnvironment } from './catalog.ts';
import type { ModelEvent } from './model.ts';

const CLAUDE = 'anthropic/claude-sonnet-5-6';
const COMPATIBLE = 'openai-compatible/org/any';
const hello: Entry = { role: 'user', content: [{ type: 'text', text: 'echo hello' }] };
const request = {
  instructions: '',
  tools: [{ name: 'bash', description: 'Runs a command', parameters: { type: 'object' } }],
  history: [hello],
  cacheKey: 'key',
  signal: new AbortController().signal,
};

let server: ScriptedModel;
beforeEach(async () => {
  server = await startScriptedModel();
});
afterEach(() => server.close());

const catalogOf = (env: Record<string, string>, allowPrivateHosts: string[] = []) =>
  createModelCatalog({ env, guard: createAddressGuard({ allowPrivateHosts }) });
const access = (operatorModels: boolean, secrets = {}) => ({
  operatorModels,
  secrets: new Map<string, string>(Object.entries(secrets)),
});
const errorOf = (type: string, text: string) =>
  expect.objectContaining({ type, message: expect.stringContaining(text) });
const lastHeaders = () => server.requests.at(-1)?.headers;

async function serve(listener: RequestListener) {
  const other = createServer(listener);
  await once(other.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => other.close().closeAllConnections());
  return { other, url: `http://127.0.0.1:${(other.address() as AddressInfo).port}` };
}

test.each([
  ['anthropic/claude-sonet-5-6', `Closest: ${CLAUDE}`],
  ['openai/constructor', 'Closest: openai/'],
  ['gpt-4o', 'anthropic, openai, google, openrouter, openai-compatible'],
  ['openai-compatible/', 'provider/model'],
  ['openai-compatible/a\0b', 'provider/model'],
  ['offline/other', 'offline/shell'],
])('%s is unknown', (name, hint) => {
  expect(() => catalogOf({}).check(name)).toThrow(errorOf('unknown_model', hint));
});

test.each(MODEL_KEY_NAMES)('the default model for %s can be opened', async (name) => {
  const catalog = catalogOf({ [name]: 'k', OPENAI_COMPATIBLE_BASE_URL: server.url, OPENAI_COMPATIBLE_MODEL: 'm' });
  const provider = name.replace('_API_KEY', '').replace('GEMINI', 'GOOGLE').replace('_', '-').toLowerCase();
  expect(catalog.defaultModel()?.split('/')[0]).toBe(provider);
  expect(catalog.open(catalog.defaultModel()!, access(true))).toBeTypeOf('function');
  await catalog.warm();
});

test('a blank key, or a compatible server without a model name, gives no default model', () => {
  expect(catalogOf({ ANTHROPIC_API_KEY: ' ', OPENAI_COMPATIBLE_BASE_URL: server.url }).defaultModel()).toBeUndefined();
});

test("the operator's keys and server need the grant", () => {
  const catalog = catalogOf(server.env);
  expect(() => catalog.open(CLAUDE, access(false))).toThrow(
    errorOf('model_key_missing', 'tenant secret ANTHROPIC_API_KEY'),
  );
  expect(() => catalog.open(COMPATIBLE, access(false, { OPENAI_COMPATIBLE_API_KEY: 'own' }))).toThrow(
    errorOf('model_key_missing', 'OPENAI_COMPATIBLE_BASE_URL'),
  );
  expect(() => catalogOf({}).open(CLAUDE, access(true))).toThrow(
    errorOf('model_key_missing', 'variable ANTHROPIC_API_KEY'),
  );
});

test("a tenant's key wins, and is trimmed", async () => {
  const catalog = catalogOf(server.env);
  await catalog.open(CLAUDE, access(true))(request, () => {});
  expect(lastHeaders()?.['x-api-key']).toBe(SCRIPTED_KEY);
  await catalog.open('google/gemini-2.5-pro', access(true, { GOOGLE_API_KEY: '\ufeff own\r\n' }))(request, () => {});
  expect(lastHeaders()?.['x-goog-api-key']).toBe('own');
});

test.each([
  [{ ANTHROPIC_API_KEY: 'two\nlines' }, 'line break'],
  [{ ANTHROPIC_API_KEY: 'sk-ant-oat01-x' }, 'subscription token'],
  [{ ANTHROPIC_API_KEY: 'own', ANTHROPIC_BASE_URL: 'localhost:1234' }, 'ANTHROPIC_BASE_URL must be a URL'],
])('the secrets %j are refused', (secrets, reason) => {
  expect(() => catalogOf({}).open(CLAUDE, access(false, secrets))).toThrow(reason);
});

test("a tenant's URL never gets the operator's key", async () => {
  const catalog = catalogOf(server.env, ['127.0.0.1']);
  expect(() => catalog.open(CLAUDE, access(true, { ANTHROPIC_BASE_URL: server.url }))).toThrow(
    errorOf('model_key_missing', 'never sent'),
  );
  await catalog.open(COMPATIBLE, access(true, { OPENAI_COMPATIBLE_BASE_URL: server.url }))(request, () => {});
  expect(server.requests[0]?.body.model).toBe('org/any');
  expect(lastHeaders()).not.toHaveProperty('authorization');
});

test.each([CLAUDE, 'openai/gpt-4o', 'google/gemini-2.5-pro', COMPATIBLE])(
  "a tenant's URL for %s goes through the guard",
  async (name) => {
    const catalog = catalogOf(server.env);
    await catalog.open(name, access(true))(request, () => {});
    await expect(catalog.open(name, access(true, server.env))(request, () => {})).rejects.toMatchObject({
      type: 'address_refused',
    });
    expect(server.requests).toHaveLength(1);
  },
);

test('a redirect is not followed', async () => {
  const { url } = await serve((_request, response) =>
    response.writeHead(307, { location: `${server.url}/chat/completions` }).end(),
  );
  const model = catalogOf({}, [new URL(url).host]).open(COMPATIBLE, access(false, { OPENAI_COMPATIBLE_BASE_URL: url }));
  await expect(model(request, () => {})).rejects.toThrow('HTTP 307');
  expect(server.requests).toEqual([]);
});

test('a response without end is cut off', async () => {
  function* endless() {
    for (;;) yield `: ${'x'.repeat(60_000)}\n\n`;
  }
  const { url } = await serve((_request, response) => Readable.from(endless()).pipe(response));
  const model = catalogOf({ OPENAI_COMPATIBLE_BASE_URL: url }).open(COMPATIBLE, access(true));
  await expect(model(request, () => {})).rejects.toThrow('over 64 MB');
});

test("the operator's https calls go to HTTPS_PROXY", async () => {
  const { other: proxy, url } = await serve(() => {});
  const target = new URL(server.url).host;
  const model = catalogOf({ HTTPS_PROXY: url, OPENAI_COMPATIBLE_BASE_URL: `https://${target}` }).open(
    COMPATIBLE,
    access(true),
  );
  const controller = new AbortController();
  const reply = model({ ...request, signal: controller.signal }, () => {});
  const [tunnel, socket] = await once(proxy, 'connect');
  expect(tunnel.url).toBe(target);
  controller.abort('stop');
  await expect(reply).rejects.toBe('stop');
  socket.destroy();
});

test('after a scrub the catalog still works, and the SDKs add nothing from the environment', async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const leaks = { ANTHROPIC_CUSTOM_HEADERS: 'x-a: leak', OPENAI_CUSTOM_HEADERS: 'x-a: leak', OPENAI_ORG_ID: 'leak' };
  for (const [name, value] of Object.entries({ ...server.env, ...leaks })) vi.stubEnv(name, value);
  const catalog = catalogOf(process.env as Record<string, string>);
  scrubModelEnvironment(process.env);
  for (const name of [CLAUDE, COMPATIBLE]) {
    await catalog.open(name, access(true))(request, () => {});
    expect(JSON.stringify(lastHeaders())).not.toContain('leak');
  }
});

test('offline/shell runs the newest message, and replies with the result', async () => {
  const model = catalogOf({}).open('offline/shell', access(false));
  const entry = await model(request, () => {});
  const [call] = callsOf(entry);
  expect(call).toMatchObject({ name: 'bash', input: { command: 'echo hello' } });

  const content = [{ type: 'text' as const, text: 'hello\n' }];
  const result: Entry = { role: 'result', callId: call!.id, toolName: 'bash', content, isError: false };
  const events: ModelEvent[] = [];
  const reply = await model({ ...request, history: [hello, entry, result] }, (event) => events.push(event));
  expect(reply).toMatchObject({ content, stop: 'end' });
  expect(events).toEqual([{ type: 'text', delta: 'hello\n' }]);
});
