import dns from 'node:dns';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type RequestListener } from 'node:http';
import { isIP, type AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { beforeEach, vi } from 'vitest';

/** A socket that ignored the guard's answer would otherwise send a test's made-up name to the machine's resolver. */
export function forbidSystemDns() {
  const { lookup } = dns;
  beforeEach(() => {
    const spy = vi.spyOn(dns, 'lookup').mockImplementation(((name, ...rest) => {
      if (isIP(name)) Reflect.apply(lookup, dns, [name, ...rest]);
      else process.nextTick(rest.at(-1), new Error(`A socket looked up ${name} for itself.`));
    }) as typeof lookup);
    return () => spy.mockRestore();
  });
}

export interface Seen {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/**
 * A site on loopback that records its requests. `/echo[/STATUS]` repeats the request's headers as JSON, `/gzip` does so
 * compressed, `/mirror` sends the body back, `/status/N` has that status, `/redirect/N?to=URL` redirects, and `/hang`
 * sends one line and no end. Anything else says hello.
 */
export async function startWebServer(
  create: (listener: RequestListener) => ReturnType<typeof createServer> = createServer,
) {
  const seen: Seen[] = [];
  const counts = { connections: 0, hanging: 0 };
  async function answer(...[request, response]: Parameters<RequestListener>) {
    const { method = '', url: path = '', headers } = request;
    const body = await buffer(request).catch(() => Buffer.alloc(0));
    seen.push({ method, path, headers, body });
    const url = new URL(path, 'http://site.test');
    const [, route, status] = url.pathname.split('/');
    if (route === 'echo')
      response
        .writeHead(Number(status ?? 200), { 'x-echo': headers.authorization ?? '' })
        .end(JSON.stringify({ ...headers, message: `Bad ${String(headers.authorization ?? headers['x-api-key'])}` }));
    else if (route === 'gzip') response.setHeader('content-encoding', 'gzip').end(gzipSync(JSON.stringify(headers)));
    else if (route === 'mirror') response.end(body);
    else if (route === 'status') response.writeHead(Number(status)).end('sorry\n');
    else if (route === 'redirect') response.writeHead(Number(status), { location: url.searchParams.get('to')! }).end();
    else if (route === 'hang') {
      counts.hanging++;
      response.on('close', () => counts.hanging--).write('first\n');
    } else response.setHeader('content-type', 'text/plain').end('héllo\n');
  }
  const server = create((request, response) => void answer(request, response));
  server.on('connection', () => counts.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const host = `127.0.0.1:${port}`;
  return { port, host, url: `http://${host}`, seen, counts, close: () => server.close().closeAllConnections() };
}

export type WebServer = Awaited<ReturnType<typeof startWebServer>>;
