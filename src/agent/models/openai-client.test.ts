import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { createModelCatalog } from './catalog.ts';

const event = (content: string, finish_reason?: string) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason }] })}\n\n`;
const REPLY = `${event('hé')}${event('llo', 'stop')}data: [DONE]\n\n`;

async function serve(answer: (response: ServerResponse) => unknown) {
  const calls: { request: IncomingMessage; response: ServerResponse }[] = [];
  const server = createServer((request, response) => {
    calls.push({ request: request.resume(), response });
    answer(response.writeHead(200, { 'content-type': 'text/event-stream' }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const env = { OPENAI_COMPATIBLE_BASE_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const catalog = createModelCatalog({ env, guard: createAddressGuard({ allowPrivateHosts: [] }) });
  const model = catalog.open('openai-compatible/any', { operatorModels: true, secrets: new Map() });
  const history = [{ role: 'user' as const, content: [{ type: 'text' as const, text: 'hi' }] }];
  const { signal } = new AbortController();
  const request = { instructions: '', tools: [], history, thinking: 'off' as const, cacheKey: '', signal };
  return { calls, ask: async () => (await model(request, () => {})).content };
}

test('it stands in for the openai package', async () => {
  const { ask, calls } = await serve((response) => response.end(REPLY));
  await ask();
  expect(Object.keys(calls[0]!.request.headers).join()).not.toContain('x-stainless');
});

test.each([
  ['a byte order mark', `\ufeff${REPLY}`],
  ['CRLF', REPLY.replaceAll('\n', '\r\n')],
  ['comments, and no end of line', `: wait\n\n${event('hé')}${event('llo', 'stop').trim()}`],
])('a reply with %s is read whole, a byte at a time', async (_, text) => {
  const { ask } = await serve((response) => {
    for (const byte of Buffer.from(text)) response.write(Buffer.of(byte));
    response.end();
  });
  expect(await ask()).toMatchObject([{ text: 'héllo' }]);
});

test('a connection serves again if the body ends after the last event, and is closed if it never does', async () => {
  const { ask, calls } = await serve((response) => response.write(REPLY));
  await ask();
  const { socket } = calls[0]!.request;
  calls[0]!.response.end();
  await sleep(50);
  await ask();
  expect(calls[1]!.request.socket === socket).toBe(true);
  await once(calls[1]!.response, 'close');
});
