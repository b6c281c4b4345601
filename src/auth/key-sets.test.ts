import { jwtVerify } from 'jose';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { startIssuer, type TestIssuer } from '../../test/support/issuer.ts';
import { createAddressGuard } from '../platform/address-guard.ts';
import { fetchKeys, KeySet } from './key-sets.ts';

const MINUTE = 60_000;
const allowPrivateHosts = ['127.0.0.1'];
const network = { allowPrivateHosts, guard: createAddressGuard({ allowPrivateHosts }) };
let issuer: TestIssuer;
let keys: KeySet;

beforeEach(async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  issuer = await startIssuer('EdDSA');
  keys = new KeySet(() => fetchKeys({ issuer: issuer.url }, network));
});
afterEach(async () => {
  vi.useRealTimers();
  await issuer[Symbol.asyncDispose]();
});

const wait = (ms: number) => vi.setSystemTime(Date.now() + ms);
/** What comes of a burst of tokens under the newest key. */
async function burst() {
  const token = await issuer.sign();
  const verify = () =>
    jwtVerify(token, keys.keyFor).then(
      () => 'good',
      (error) => error.type ?? error.code,
    );
  return [...new Set([...(await Promise.all(Array.from({ length: 10 }, verify))), await verify()])].join();
}

test('an unknown key is looked for at most every 10 s', async () => {
  expect(await burst()).toBe('good');
  await issuer.addKey();
  expect(await burst()).toBe('ERR_JWKS_NO_MATCHING_KEY');
  expect(issuer.requests).toEqual(['/.well-known/openid-configuration', '/keys']);
  wait(10_000);
  expect(await burst()).toBe('good');
  expect(issuer.requests).toHaveLength(4);
});

test('a key that is withdrawn counts for 5 minutes at most', async () => {
  await burst();
  issuer.published = [];
  wait(4 * MINUTE);
  expect(await burst()).toBe('good');
  wait(MINUTE + 1);
  expect(await burst()).toBe('ERR_JWKS_NO_MATCHING_KEY');
});

test('through an outage the keys serve for an hour, and the issuer is not pressed', async () => {
  await burst();
  issuer.answer = (response) => response.writeHead(503).end();
  wait(30 * MINUTE);
  expect(await burst()).toBe('good');
  wait(31 * MINUTE);
  expect(await burst()).toBe('runtime_unavailable');
  expect(issuer.requests).toHaveLength(4);
  issuer.answer = undefined;
  wait(10_000);
  expect(await burst()).toBe('good');
});

test.each([
  ['a redirect', (response) => response.writeHead(302, { location: '/keys' }).end(), 'HTTP 302'],
  ['a page', (response) => response.end('<html>'), 'did not send JSON'],
  ['null', (response) => response.end('null'), 'Key Set'],
  ['a flood', (response) => response.write(Buffer.alloc(600 * 1024)), 'over 512 KB'],
])('%s is no key set', async (_what, answer, message) => {
  issuer.answer = answer;
  await expect(fetchKeys({ issuer: 'x', jwksUrl: issuer.url }, network)).rejects.toThrow(message);
  expect(issuer.requests).toHaveLength(1);
});

test('keys come over plain HTTP only from a host that the operator has listed', async () => {
  await expect(fetchKeys({ issuer: issuer.url }, { ...network, allowPrivateHosts: [] })).rejects.toThrow('not https');
  expect(issuer.requests).toEqual([]);
});
