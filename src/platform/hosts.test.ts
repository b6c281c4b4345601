import { expect, test } from 'vitest';
import { SecretHost } from '../protocol/network.ts';
import { allows, isBoundTo } from './hosts.ts';

test.each([
  ['site.test', 'https://site.test/', true],
  ['site.test', 'http://SITE.test.:81/', true],
  ['site.test', 'https://a.site.test/', false],
  ['site.test', 'https://site.test.other.test/', false],
  ['site.test', 'https://site.test@other.test/', false],
  ['site.test', 'https://other.test\\@site.test/', false],
  ['*.site.test', 'https://a.b.site.test/', true],
  ['*.site.test', 'https://site.test/', false],
  ['*.site.test', 'https://asite.test/', false],
  ['192.0.2.1', 'http://0xc0.0.2.1/', true],
  ['192.0.2.1', 'http://192.0.2.10/', false],
  ['192.0.2.0/24', 'http://192.0.2.200/', true],
  ['192.0.2.0/24', 'http://192.0.3.1/', false],
  ['0.0.0.0/0', 'http://site.test/', false],
  ['192.0.2.0/24', 'http://[::ffff:192.0.2.1]/', false],
])('a list with %s allows %s: %s', (entry, url, expected) => {
  expect(allows({ allow: [entry] }, new URL(url))).toBe(expected);
});

test('none allows nothing, and all everything', () => {
  const url = new URL('https://site.test/');
  expect([allows('none', url), allows('all', url)]).toEqual([false, true]);
});

test.each([
  ['api.test', 'https://API.test.:443/a', true],
  ['api.test:443', 'https://api.test/', true],
  ['https://api.test', 'https://api.test/', true],
  ['api.test', 'http://api.test/', false],
  ['api.test', 'http://api.test:443/', false],
  ['api.test', 'https://api.test:8443/', false],
  ['api.test', 'https://a.api.test/', false],
  ['api.test:8443', 'https://api.test:8443/', true],
  ['api.test:8443', 'https://api.test/', false],
  ['http://api.test', 'http://api.test/', true],
  ['http://127.0.0.1:81', 'http://127.1:81/', true],
  ['http://127.0.0.1:81', 'http://127.0.0.1:82/', false],
  ['*.api.test', 'https://eu.api.test/', true],
  ['*.api.test', 'https://api.test/', false],
])('a secret for %s may go to %s: %s', (host, url, expected) => {
  expect(isBoundTo([SecretHost.parse(host)], new URL(url))).toBe(expected);
});

test.each([
  '',
  '*',
  '*.com',
  'a.*.test',
  'api.test/path',
  'u@api.test',
  'ftp://api.test',
  'api.test:99999',
  '1.2.3.999',
])('"%s" is no host for a secret', (host) => expect(SecretHost.safeParse(host).success).toBe(false));
