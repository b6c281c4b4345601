import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempDisposableSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { SOCKET_RELAY } from './ports/relay.ts';
import { dialProgram } from './supervisor/dial.ts';

const BYTES = Buffer.from(Array.from({ length: 256 }, (_, value) => value));

async function echoOnce(...address) {
  const server = createServer((socket) => socket.once('data', (bytes) => socket.end(bytes))).listen(...address);
  await once(server, 'listening');
  return server;
}

describe.each([{ PERL_UNICODE: 'SDA' }, { PERLIO: ':utf8' }])('in an image with %o', (image) => {
  const start = ([program, ...args], stdio?) =>
    spawn(program, args, { env: { PATH: process.env.PATH, ...image }, stdio });

  test("a terminal's line carries exact bytes", async () => {
    using folder = mkdtempDisposableSync(join(tmpdir(), 'dial-'));
    await using _server = await echoOnce(join(folder.path, 'id.socket'));
    const { stdin, stdout } = start(dialProgram(folder.path, 'id'));
    stdin.write(BYTES);
    expect(await buffer(stdout)).toEqual(BYTES);
  });

  test.runIf(process.platform === 'linux')("a port's relay carries exact bytes", async () => {
    await using server = await echoOnce(0, '127.0.0.1');
    const argv = ['bash', '-c', 'exec perl -e "$0" "$1" 0<&3', SOCKET_RELAY, String(server.address().port)];
    const peer = start(argv, ['ignore', 'ignore', 'ignore', 'pipe']).stdio[3];
    peer.write(BYTES);
    expect(await buffer(peer)).toEqual(Buffer.concat([Buffer.from('+'), BYTES]));
  });
});
