import * as fc from 'fast-check';
import { afterAll, beforeEach, expect, test, vi } from 'vitest';
import { forbidSystemDns, startWebServer } from '../../../test/support/web-server.ts';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { echoMasker, placeholderOf, substitute } from './bound-secrets.ts';
import { Egress, type ResponseHead } from './egress.ts';

// Every name resolves to loopback, and every request has the port of one of these servers.
const [site, other] = await Promise.all([startWebServer(), startWebServer()]);
const lookup = vi.fn(async () => [{ address: '127.0.0.1', family: 4 }]);
const guard = createAddressGuard({ allowPrivateHosts: ['site.test', 'other.test'], lookup });
const SITE = `http://site.test:${site.port}`;
const VALUE = 'real/"value"$&-0123456789';
const secret = { name: 'TOKEN', value: VALUE, hosts: [SITE] };
const PLACEHOLDER = placeholderOf(secret);
const bearer = [['Authorization', `Bearer ${PLACEHOLDER}`]];
const never = new AbortController().signal;
const sender = { tenant: 'one', network: 'all' as const, secrets: [secret] };

forbidSystemDns();
beforeEach(() => void lookup.mockClear());
afterAll(() => [site, other].forEach((server) => server.close()));

const open = (options = {}) => new Egress({ guard, grantOf: async () => 'all', ...options });

async function send(url, request = {}, { egress = open(), ...from } = {}) {
  const parts = egress.send({ ...sender, ...from }, { url, method: 'GET', headers: [], ...request }, never);
  const [head, ...body] = await Array.fromAsync(parts);
  return { ...(head as ResponseHead), text: String(Buffer.concat(body as Buffer[])) };
}

test.each([
  ['Authorization', `token ${PLACEHOLDER}`, `token ${VALUE}`],
  ['Authorization', `Basic ${btoa(`me:${PLACEHOLDER}`)}`, `Basic ${btoa(`me:${VALUE}`)}`],
  ['Authorization', `basic ${btoa(`${PLACEHOLDER}:`)}`, `basic ${btoa(`${VALUE}:`)}`],
  ['Authorization', `Basic ${PLACEHOLDER}`, `Basic ${VALUE}`],
  ['X-Api-Key', PLACEHOLDER, VALUE],
  ['X-Auth', PLACEHOLDER, VALUE],
  ...['User-Agent', 'X-Author', 'X-Amz-Meta-Token', 'Idempotency-Key'].map((name) => [name, PLACEHOLDER, PLACEHOLDER]),
])('%s: %s reaches the host as %s', async (name, given, expected) => {
  await send(SITE, { headers: [[name, given]] });
  expect(site.seen.at(-1)!.headers[name.toLowerCase()]).toBe(expected);
});

test("the secret's own header carries it, whatever its name, and no other does", async () => {
  await send(
    SITE,
    {
      headers: [
        ['x-own', PLACEHOLDER],
        ['x-key', PLACEHOLDER],
      ],
    },
    { secrets: [{ ...secret, header: 'x-own' }] },
  );
  expect(site.seen.at(-1)!.headers).toMatchObject({ 'x-own': VALUE, 'x-key': PLACEHOLDER });
});

test.each([
  ['another port', `http://site.test:${other.port}`, { headers: bearer }, /only for http:\/\/site\.test/],
  ['another name', `http://other.test:${site.port}`, { headers: bearer }, /only for/],
  ['a redirect', SITE, { headers: bearer, redirected: true }, /redirect/],
  ['the query', `${SITE}/?key=${PLACEHOLDER}`, {}, /only in a header/],
])('the value stays out of %s, and a note says why', async (_what, url, request, reason) => {
  site.seen.length = other.seen.length = 0;
  expect((await send(url, request)).notes).toEqual([expect.stringMatching(reason)]);
  expect(JSON.stringify([site.seen, other.seen])).toContain(PLACEHOLDER);
});

test('the value stays out of the body, and out of plain HTTP unless that is named', async () => {
  await send(SITE, { method: 'POST', body: Buffer.from(PLACEHOLDER) });
  expect(String(site.seen.at(-1)!.body)).toBe(PLACEHOLDER);
  await send(SITE, { headers: bearer }, { secrets: [{ ...secret, hosts: [`site.test:${site.port}`] }] });
  expect(site.seen.at(-1)!.headers.authorization).toBe(`Bearer ${PLACEHOLDER}`);
});

test('a sandbox cannot choose the Host, or ask for an echo in ranges', async () => {
  await send(SITE, { headers: [...bearer, ['Host', 'other.test'], ['Range', 'bytes=0-9']] });
  expect(site.seen.at(-1)!.headers).toEqual({
    host: `site.test:${site.port}`,
    authorization: `Bearer ${VALUE}`,
    connection: 'close',
  });
});

test.each(['echo', 'gzip'])('a host that repeats the value through /%s does not hand it back', async (path) => {
  const response = await send(`${SITE}/${path}`, { headers: bearer });
  expect(JSON.parse(response.text).authorization).toBe('Bearer ***');
  expect(JSON.stringify(response.headers)).not.toMatch(/0123456789|content-encoding/);
});

test('an echo of Basic credentials gives away no more than their edges, wherever it is cut', async () => {
  const value = fc.stringMatching(/^[!-~]{12,40}$/);
  await fc.assert(
    fc.property(value, fc.stringMatching(/^[a-z]{0,5}$/), fc.nat(60), (value, user, cut) => {
      const secrets = [{ ...secret, value }];
      const headers = [['authorization', `Basic ${btoa(`${user}:${PLACEHOLDER}`)}`]];
      const [[, sent]] = substitute(secrets, { url: new URL(SITE), headers }).headers;
      const masker = echoMasker(secrets);
      const shown = masker.push(sent.slice(0, cut)) + masker.push(sent.slice(cut)) + masker.flush();
      expect(shown).toMatch(
        new RegExp(`^Basic [\\w+/]{${Math.ceil(((user.length + 1) * 4) / 3)}}\\*\\*\\*[\\w+/]?=*$`),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('how much of a response is held back says nothing about a guess at the value', () => {
  const released = (guess: string) => echoMasker([secret]).push('-'.repeat(100) + guess);
  expect(released(VALUE.slice(0, 9))).toBe(released('x'.repeat(9)));
});

test('another host cannot try guesses against the mask', async () => {
  const body = Buffer.from(VALUE);
  expect((await send(`http://other.test:${other.port}/mirror`, { method: 'POST', body })).text).toBe(VALUE);
});

test.each([
  [{ network: { allow: ['other.test'] } }, /allow list/],
  [{ egress: open({ grantOf: async () => 'none' }) }, /operator/],
  [{ egress: open({ grantOf: async () => ({ allow: ['other.test'] }) }) }, /It may reach: other\.test/],
])('a host that is not allowed is not even looked up', async (from, reason) => {
  await expect(send(SITE, {}, from)).rejects.toThrow(reason);
  expect(lookup).not.toHaveBeenCalled();
});

test('a response is bounded in size, after decoding too, and in time', async () => {
  const headers = [['a', 'x'.repeat(2000)]];
  for (const path of ['echo', 'gzip']) {
    const sent = send(`${SITE}/${path}`, { headers }, { egress: open({ maxResponseBytes: 1000 }) });
    await expect(sent).rejects.toMatchObject({ type: 'too_large' });
  }
  await expect(send(SITE, { headers: [['a', 'x'.repeat(70_000)]] })).rejects.toMatchObject({ type: 'too_large' });
  await expect(send(`${SITE}/hang`, {}, { egress: open({ timeoutMs: 100 }) })).rejects.toThrow('at most 0.1 seconds');
  await expect.poll(() => site.counts.hanging, { timeout: 30_000 }).toBe(0);
});

test("one tenant's open requests are bounded, and hold up no other's", async () => {
  const egress = open({ maxPerTenant: 1 });
  const held = egress.send(sender, { url: `${SITE}/hang`, method: 'GET', headers: [] }, never);
  await held.next();
  await expect(send(SITE, {}, { egress })).rejects.toThrow('under way');
  expect((await send(SITE, {}, { egress, tenant: 'two' })).status).toBe(200);
  await held.return();
  expect((await send(SITE, {}, { egress })).status).toBe(200);
});
