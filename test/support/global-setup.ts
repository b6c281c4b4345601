import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, globSync, mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { findOnPath } from '../../bin/programs.js';
import { freePort, isRoot, obtain } from './programs.ts';

const NOBODY = 65534;

// The shell cleans up when its stdin closes, which happens however the test run ends.
const RUN_POSTGRES = `
trap 'rm -rf "$1"' EXIT
trap '' PIPE
"$0/initdb" -D "$1/data" -U postgres --pwfile "$1/password" -A password -E UTF8 --no-locale --no-sync >"$1/log" &&
  "$0/pg_ctl" start -D "$1/data" -l "$1/log" -o "$2" >/dev/null || { cat "$1/log" >&2; exit 1; }
echo ready
read -r _
"$0/pg_ctl" stop -D "$1/data" -m immediate >/dev/null`;

async function startPostgres(programs: string) {
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-postgres-'));
  const password = randomBytes(16).toString('hex');
  writeFileSync(join(folder, 'password'), password);
  if (isRoot) for (const path of [folder, join(folder, 'password')]) chownSync(path, NOBODY, NOBODY);
  const settings = `-p ${port} -h 127.0.0.1 -k '' -N 300 -F -c synchronous_commit=off -c full_page_writes=off`;
  const shell = spawn('sh', ['-c', RUN_POSTGRES, programs, folder, settings], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'pipe', 'inherit'],
    // Postgres refuses to run as root.
    ...(isRoot && { uid: NOBODY, gid: NOBODY }),
  });
  const exited = once(shell, 'exit');
  await Promise.race([once(shell.stdout, 'data'), exited]);
  if (shell.exitCode !== null) throw new Error('Postgres did not start; its log is above');
  return {
    url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`,
    async stop() {
      shell.stdin.end();
      await exited;
    },
  };
}

export default async function setUp() {
  const bubblewrap = process.platform === 'linux' && (await obtain('bubblewrap', findOnPath('bwrap')));
  if (bubblewrap) process.env.PATH += delimiter + bubblewrap;

  const installed = [...findOnPath('initdb'), ...globSync('/usr/lib/postgresql/*/bin/initdb')];
  const programs = await obtain('postgresql', installed);
  if (!programs) return undefined;
  process.env.TEST_POSTGRES_PROGRAMS = programs;

  // Postgres starts when a test first asks this server for its URL, so that runs which never ask stay quick.
  let postgres: ReturnType<typeof startPostgres> | undefined;
  const starter = createServer((_request, response) => {
    postgres ??= startPostgres(programs);
    postgres.then(
      ({ url }) => response.end(url),
      (error: Error) => response.writeHead(500).end(error.message),
    );
  });
  await once(starter.listen(0, '127.0.0.1'), 'listening');
  process.env.TEST_POSTGRES_STARTER = `http://127.0.0.1:${(starter.address() as AddressInfo).port}`;
  return async () => {
    starter.close();
    await (await postgres)?.stop();
  };
}
