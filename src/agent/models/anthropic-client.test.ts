import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import * as withSdk from '@earendil-works/pi-ai/api/anthropic-messages';
import { normalizeContext } from '@earendil-works/pi-ai/utils/transcript';
import { expect, onTestFinished, test } from 'vitest';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { loadApi } from './apis.ts';
import { loadModelList, PROVIDERS } from './providers.ts';
import { createTransport } from './transport.ts';

const REFUSAL = JSON.stringify({ type: 'error', error: { type: 'invalid_request_error', message: 'No.' } });
const context = normalizeContext({
  systemPrompt: 'Be brief.',
  tools: [{ name: 'read', description: 'Read a file.', parameters: { type: 'object', properties: {} } }],
  messages: [{ role: 'user', content: 'héllo', timestamp: 0 }],
});

const ofTheApi = (headers: IncomingHttpHeaders) =>
  Object.entries(headers)
    .filter(([name]) => !name.startsWith('x-stainless'))
    .sort(([a], [b]) => a.localeCompare(b));

test("for every model, it sends what Anthropic's own package sends, and words a refusal alike", async () => {
  const sent: { url?: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      sent.push({ url: request.url, headers: request.headers, body });
      response.writeHead(400, { 'content-type': 'application/json' }).end(REFUSAL);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const guard = createAddressGuard({ allowPrivateHosts: [] });
  const open = createTransport({ guard, idleTimeoutMs: 10_000, proxyEnv: { HTTPS_PROXY: '', NO_PROXY: '' } });
  const betas = new Set();

  for (const spec of loadModelList(PROVIDERS.find(({ id }) => id === 'anthropic')!).values()) {
    for (const streams of [withSdk, await loadApi(spec.api)]) {
      const exchange = open(false);
      const options = { apiKey: 'key', fetch: exchange.fetch, reasoning: 'high' as const };
      const { errorMessage } = await streams.streamSimple({ ...spec, baseUrl }, context, options).result();
      exchange.close();
      expect(errorMessage).toBe(`400 ${REFUSAL}`);
    }
    const [theirs, ours] = sent.splice(0);
    expect(theirs.headers).toHaveProperty('x-stainless-lang');
    expect(ours.headers).not.toHaveProperty('x-stainless-lang');
    expect({ ...ours, headers: ofTheApi(ours.headers) }).toEqual({ ...theirs, headers: ofTheApi(theirs.headers) });
    betas.add(ours.headers['anthropic-beta']);
  }
  expect(betas.size).toBeGreaterThan(1);
});
