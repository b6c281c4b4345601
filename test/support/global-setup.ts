import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter } from 'node:path';
import { findOnPath } from '../../bin/programs.js';
import { findPostgres, startPostgres } from './postgres-server.ts';
import { obtain } from './programs.ts';

const NO_FLUSHES = '-F -c synchronous_commit=off -c full_page_writes=off';

export default async function setUp() {
  const bubblewrap = process.platform === 'linux' && (await obtain('bubblewrap', findOnPath('bwrap')));
  if (bubblewrap) process.env.PATH += delimiter + bubblewrap;

  const programs = await findPostgres();
  if (!programs) return undefined;
  process.env.TEST_POSTGRES_PROGRAMS = programs;

  // Postgres starts when a test first asks this server for its URL, so that runs which never ask stay quick.
  let postgres: ReturnType<typeof startPostgres> | undefined;
  const starter = createServer((_request, response) => {
    postgres ??= startPostgres(`-N 300 ${NO_FLUSHES}`);
    postgres.then(
      ({ url }) => response.end(url),
      (error: Error) => response.writeHead(500).end(error.message),
    );
  });
  await once(starter.listen(0, '127.0.0.1'), 'listening');
  process.env.TEST_POSTGRES_STARTER = `http://127.0.0.1:${(starter.address() as AddressInfo).port}`;
  return async () => {
    starter.close();
    await (await postgres)?.[Symbol.asyncDispose]();
  };
}
