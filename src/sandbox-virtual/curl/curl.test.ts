import { randomUUID } from 'node:crypto';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { forbidSystemDns, startWebServer } from '../../../test/support/web-server.ts';
import { Egress } from '../../connectors/egress/egress.ts';
import { createAddressGuard } from '../../platform/address-guard.ts';
import { memoryBlobs } from '../../testing/memory-blobs.ts';
import { createVirtualConnector } from '../connector.ts';

// Every name resolves to loopback, and every URL has the port of one of these servers.
const [site, other] = await Promise.all([startWebServer(), startWebServer()]);
const guard = createAddressGuard({
  allowPrivateHosts: ['site.test', 'other.test'],
  lookup: async () => [{ address: '127.0.0.1', family: 4 }],
});
const blobs = memoryBlobs();
const connector = createVirtualConnector({
  blobs: () => blobs,
  egress: new Egress({ guard, grantOf: async () => 'all' }),
});
const env = { S: `http://site.test:${site.port}`, O: `http://other.test:${other.port}` };

forbidSystemDns();
beforeEach(() => void (site.seen.length = other.seen.length = 0));
afterAll(async () => {
  await connector.close();
  for (const server of [site, other]) server.close();
});

async function run(command, { network = 'all', ...more } = {}) {
  const workspace = { tenant: 'one', workspaceId: 'w', options: { network } };
  const sandbox = await connector.connect({ ...workspace, instanceId: await connector.create(workspace) });
  const output = { stdout: '', stderr: '' };
  const result = await sandbox.exec({
    id: randomUUID(),
    command,
    env,
    timeoutMs: 60_000,
    signal: new AbortController().signal,
    onOutput: (stream, bytes) => void (output[stream] += String(bytes)),
    ...more,
  });
  return { ...result, ...output };
}

test.each([
  ['curl $S', 'héllo\n', 0],
  ['curl -s $S $O | wc -c', '14\n', 0],
  ['curl -fsSLo out $S; cat out', 'héllo\n', 0],
  ['curl -O $S/a.txt --create-dirs -o d/e $S; cat a.txt d/e', 'héllo\nhéllo\n', 0],
  ['curl -s -o no/folder $S', '', 23],
  ['curl -si $S | head -2', 'HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\n', 0],
  ['curl -sI $S | grep -c llo', '0\n', 1],
  ['curl -sD h -o /dev/null $S/status/404; head -1 h', 'HTTP/1.1 404 Not Found\r\n', 0],
  [
    String.raw`curl -so /dev/null -w '%{http_code} %{size_download} %header{content-type}\n' $S`,
    '200 7 text/plain\n',
    0,
  ],
  ['curl $S/status/500', 'sorry\n', 0],
  ['curl -f $S/status/500', '', 22],
  ['curl --fail-with-body $S/status/500', 'sorry\n', 22],
  [`curl -w '%{http_code} %{redirect_url}' "$S/redirect/302?to=/a"`, `302 ${env.S}/a`, 0],
  [`curl -Lw '%{num_redirects}' "$S/redirect/302?to=$O"`, 'héllo\n1', 0],
  ['curl -L --max-redirs 1 "$S/redirect/302?to=/redirect/302?to=/"', '', 47],
  ['curl -L "$S/redirect/302?to=file:///etc/passwd"', '', 1],
  ['curl -m 0.2 -o /dev/null $S/hang; echo $?; curl $S', '28\nhéllo\n', 0],
  ['timeout 0.2 curl -o /dev/null $S/hang', '', 124],
  ['printf "$S\\n$O\\n$S\\n" | xargs -P3 -n1 curl -s', 'héllo\nhéllo\nhéllo\n', 0],
  ['head -c 300000 /dev/urandom > a; curl -T a $S/mirror > b; cmp a b', '', 0],
  ['head -c 17M /dev/zero > a; curl -T a $S', '', 63],
  ['curl -d @missing $S', '', 26],
  [String.raw`curl -H $'a: b\r\nc: d' $S`, '', 43],
  ['curl -X TRACE $S', '', 7],
  ['curl -k $S', '', 2],
  ['curl -H "Host: other.test" $S', '', 2],
  ['curl', '', 2],
])('%s', async (command, stdout, exitCode) => {
  expect(await run(command)).toMatchObject({ stdout, exitCode });
});

const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

test.each([
  ['curl -d a=1 -d b=é $S', 'POST /', 'a=1&b=é', FORM],
  [String.raw`printf 'a\nb' | curl -d @- $S`, 'POST /', 'ab', FORM],
  [String.raw`printf 'a\nb' | curl -XPATCH --data-binary @- $S`, 'PATCH /', 'a\nb', FORM],
  ['curl --data-raw @a -d -1 $S', 'POST /', '@a&-1', FORM],
  [`curl --json '{"a":1}' $S`, 'POST /', '{"a":1}', { 'content-type': 'application/json' }],
  [`curl -G --data-urlencode 'q=a b&é' "$S/p?x=1"`, 'GET /p?x=1&q=a+b%26%C3%A9', '', {}],
  ['echo hi > f; curl -T f $S/up/', 'PUT /up/f', 'hi\n', { 'content-length': '3' }],
  ['curl -u me:pé $S', 'GET /', '', { authorization: `Basic ${Buffer.from('me:pé').toString('base64')}` }],
  [`curl http://me:p%40@site.test:${site.port}`, 'GET /', '', { authorization: `Basic ${btoa('me:p@')}` }],
  [
    'curl -A ua -H "Accept: a/b" -H "X-A;" -b k=v $S',
    'GET /',
    '',
    { 'user-agent': 'ua', accept: 'a/b', 'x-a': '', cookie: 'k=v' },
  ],
  ['curl -H "Content-Length: 1" -H "Transfer-Encoding: chunked" -d abc $S', 'POST /', 'abc', { 'content-length': '3' }],
  ['curl -L -d a "$S/redirect/303?to=/b"', 'GET /b', '', {}],
  ['curl -L -d a -u me:p "$S/redirect/307?to=/b"', 'POST /b', 'a', { authorization: `Basic ${btoa('me:p')}` }],
])('%s sends its request', async (command, line, body, headers) => {
  expect(await run(command)).toMatchObject({ exitCode: 0, stderr: '' });
  const seen = site.seen.at(-1)!;
  expect([`${seen.method} ${seen.path}`, String(seen.body)]).toEqual([line, body]);
  expect(seen.headers).toMatchObject(headers);
});

test('a form carries a file byte for byte', async () => {
  await run(String.raw`printf '\xff\0\n' > f.bin; curl -F a=é -F 'b=@f.bin;type=image/png' $S`);
  const { body, headers } = site.seen[0]!;
  const form = await new Response(body, { headers: { 'content-type': headers['content-type']! } }).formData();
  const file = form.get('b') as File;
  expect([form.get('a'), file.name, file.type, [...(await file.bytes())]]).toEqual([
    'é',
    'f.bin',
    'image/png',
    [255, 0, 10],
  ]);
});

test('--retry asks again after a passing fault only', async () => {
  await run('curl --retry 2 --retry-delay 0.01 $S/status/503 $S/status/404');
  expect(site.seen.map(({ path }) => path)).toEqual([...Array(3).fill('/status/503'), '/status/404']);
});

test('credentials do not follow a redirect to another origin', async () => {
  await run('curl -L -u me:p -b k=v "$S/redirect/302?to=$O"');
  expect(Object.keys(other.seen[0]!.headers).sort()).toEqual(['accept', 'connection', 'host', 'user-agent']);
});

test.each([
  ['none', 'curl -s $O', /no network/],
  [{ allow: ['site.test'] }, 'curl -s $O', /other\.test is not on this workspace's allow list, which has: site\.test/],
  [{ allow: ['site.test'] }, 'curl -sL "$S/redirect/302?to=$O"', /other\.test is not on this workspace's allow list/],
  ['all', `curl -s ${other.url}`, /127\.0\.0\.1 is not a public address/],
  ['all', `curl -sL "$S/redirect/302?to=http://inner.test:${other.port}"`, /inner\.test is not a public address/],
])('with the network %j, %s is refused aloud', async (network, command, reason) => {
  const before = other.counts.connections;
  expect(await run(command, { network })).toMatchObject({ exitCode: 7, stderr: expect.stringMatching(reason) });
  expect(other.counts.connections).toBe(before);
});

test('an abort ends the request and the script', async () => {
  const stop = new AbortController();
  const result = run('curl $O/hang; curl $S', { signal: stop.signal });
  await expect.poll(() => other.counts.hanging, { timeout: 30_000 }).toBe(1);
  stop.abort();
  expect(await result).toMatchObject({ end: 'aborted' });
  await expect.poll(() => other.counts.hanging, { timeout: 30_000 }).toBe(0);
  expect(site.seen).toEqual([]);
});

test("the command's timeout ends the request", async () => {
  expect(await run('curl $O/hang', { timeoutMs: 500 })).toMatchObject({ end: 'timeout' });
  await expect.poll(() => other.counts.hanging, { timeout: 30_000 }).toBe(0);
});

test('the caller hears once before the first request, and not of a command that makes none', async () => {
  const heard: number[] = [];
  const beforeEffect = async () => void heard.push(site.seen.length);
  await run('curl --help', { beforeEffect });
  await run('curl $S; curl $S', { beforeEffect });
  expect(heard).toEqual([0]);
});
