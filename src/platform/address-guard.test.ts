import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { type AddressInfo, isIP } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { forbidSystemDns } from '../../test/support/web-server.ts';
import { createAddressGuard } from './address-guard.ts';

// `resolve` connects to nothing, and DNS is a stub. Only the servers of `serve` are ever fetched.

forbidSystemDns();

const REFUSED = { type: 'address_refused' };

function guardWith(allowPrivateHosts: string[], ...answer: string[]) {
  const lookup = async () => answer.map((address) => ({ address, family: isIP(address) }));
  return createAddressGuard({ allowPrivateHosts, lookup });
}

async function serve(listener: RequestListener = (_request, response) => response.end('hello')) {
  const server = createServer(listener);
  const seen = { port: 0, connections: 0 };
  server.on('connection', () => seen.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  seen.port = (server.address() as AddressInfo).port;
  onTestFinished(() => server.close().closeAllConnections());
  return seen;
}

test.each(
  `127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 １２７.0.0.1 127.0.0.1. 0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1
  100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 user@127.0.0.1 [::1] [::] [::ffff:127.0.0.1] [::ffff:a00:1]
  [::127.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [2002:a00:1::] [fd00::1] [fe80::1] [fec0::1] [ff02::1]
  168.63.129.16 192.0.0.192 0xa.0.0.1 %31%30.0.0.1 10。0。0。1 [64:ff9b::7f00:1] [64:ff9b::a83f:8110] [::ffff:0:a00:1]
  [2002:102:304::] [2001:0:a00:1::] [2001:db8::1] [0:0:0:0:0:ffff:10.0.0.1]`.split(/\s+/),
)('%s is not public', async (host) => {
  await expect(guardWith([], '1.2.3.4').resolve(`http://${host}/`)).rejects.toMatchObject(REFUSED);
});

test.each(['1.2.3.4', '16909060', '[2a00::1]', '[::ffff:1.2.3.4]', '[64:ff9b::1.2.3.4]'])(
  '%s is public',
  async (host) => {
    await expect(guardWith([]).resolve(`http://${host}/`)).resolves.toHaveProperty('address');
  },
);

test('a name that turns private after its check is still reached at the address that was checked', async () => {
  const answers = ['1.2.3.4', '10.0.0.1'];
  const guard = createAddressGuard({
    allowPrivateHosts: [],
    lookup: async () => [{ address: answers.shift()!, family: 4 }],
  });
  const { lookup } = await guard.resolve('http://site.test/');
  // What a socket would ask, with no socket.
  const ask = (all: boolean) => new Promise((done) => lookup('site.test', { all }, (_error, found) => done(found)));
  expect([await ask(false), await ask(true)]).toEqual(['1.2.3.4', [{ address: '1.2.3.4', family: 4 }]]);
  await expect(guard.resolve('http://site.test/')).rejects.toMatchObject(REFUSED);
});

test.each(['file:///tmp/a', 'ftp://site.test/', 'data:,a', 'site.test', ''])('"%s" is not an http URL', async (url) => {
  await expect(guardWith([], '1.2.3.4').resolve(url)).rejects.toMatchObject(REFUSED);
});

test('a name passes only if all of its addresses are public', async () => {
  const url = 'https://site.test/';
  expect(await guardWith([], '1.2.3.4', '2a00::1').resolve(url)).toMatchObject({ address: '1.2.3.4', family: 4 });
  await expect(guardWith([], '1.2.3.4', '10.0.0.1').resolve(url)).rejects.toMatchObject(REFUSED);
  await expect(guardWith([], '::ffff:10.0.0.1').resolve(url)).rejects.toMatchObject(REFUSED);
  await expect(guardWith([]).resolve(url)).rejects.toMatchObject(REFUSED);
});

test.each([
  [' Git.Test ', 'https://GIT.test.:8443/', true],
  ['git.test:443', 'https://git.test/', true],
  ['git.test:80', 'http://git.test/', true],
  ['::1', 'http://[0::1]:81/', true],
  ['[::1]:81', 'http://[::1]:81/', true],
  ['git.test:80', 'https://git.test/', false],
  ['git.test', 'http://a.git.test/', false],
  ['git.test', 'http://git.test@other.test/', false],
])('listing "%s" lets %s through: %s', async (entry, url, expected) => {
  const passed = guardWith([entry], '10.0.0.1')
    .resolve(url)
    .then(
      () => true,
      () => false,
    );
  expect(await passed).toBe(expected);
});

test.each(['http://git.test', '*.test', '10.0.0.0/8'])('listing "%s" is an error', (entry) => {
  expect(() => guardWith([entry])).toThrow(/not a host/);
});

test('fetch asks DNS once for a connection, and connects to the address that was checked', async () => {
  const { port } = await serve();
  const lookup = vi.fn(async () => [{ address: '127.0.0.1', family: 4 }]);
  const guard = createAddressGuard({ allowPrivateHosts: [`site.test:${port}`], lookup });
  expect(await (await guard.fetch(`http://site.test:${port}/`)).text()).toBe('hello');
  expect(lookup).toHaveBeenCalledTimes(1);
});

test.each(['127.1', '0x7f000001', '[::ffff:127.0.0.1]', 'inner.test'])('a redirect to %s is refused', async (host) => {
  const inner = await serve();
  const outer = await serve((_request, response) =>
    response.writeHead(307, { location: `http://${host}:${inner.port}/` }).end(),
  );
  const fetched = guardWith(['site.test'], '127.0.0.1').fetch(`http://site.test:${outer.port}/`);
  await expect(fetched).rejects.toMatchObject(REFUSED);
  expect([outer.connections, inner.connections]).toEqual([1, 0]);
});

test('fetch never connects to an unlisted host: by name, by address or after a redirect', async () => {
  const inner = await serve();
  const outer = await serve((_request, response) =>
    response.writeHead(302, { location: `http://127.0.0.1:${inner.port}/` }).end(),
  );
  const guard = guardWith([`127.0.0.1:${outer.port}`], '127.0.0.1');
  for (const host of [`site.test:${inner.port}`, `127.0.0.1:${inner.port}`, `127.0.0.1:${outer.port}`]) {
    await expect(guard.fetch(`http://${host}/`)).rejects.toMatchObject(REFUSED);
  }
  expect([outer.connections, inner.connections]).toEqual([1, 0]);
});
