import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, globSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findOnPath } from '../../bin/programs.js';
import { freePort, isRoot, obtain } from './programs.ts';

const NOBODY = 65534;

// The shell cleans up when its stdin closes, which happens however the run ends.
const RUN_POSTGRES = `
trap '"$0/pg_ctl" stop -D "$1/data" -m immediate >/dev/null 2>&1; rm -rf "$1"' EXIT
trap '' PIPE
"$0/initdb" -D "$1/data" -U postgres --pwfile "$1/password" -A password -E UTF8 --no-locale --no-sync >"$1/log" || exit 1
while read -r order; do
  "$0/pg_ctl" $order -D "$1/data" -l "$1/log" -o "$2" </dev/null >/dev/null || { cat "$1/log" >&2; exit 1; }
  echo done
done`;

export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>;

/** The folder of Postgres's programs. */
export const findPostgres = () =>
  obtain('postgresql', [...findOnPath('initdb'), ...globSync('/usr/lib/postgresql/*/bin/initdb')]);

/** A new server on loopback. `settings` are options of `postgres`; with none, it flushes every commit. */
export async function startPostgres(settings = '') {
  const programs = process.env.TEST_POSTGRES_PROGRAMS ?? (await findPostgres());
  if (!programs) throw new Error('This needs Postgres');
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), 'bulkhead-postgres-'));
  const password = randomBytes(16).toString('hex');
  writeFileSync(join(folder, 'password'), password);
  if (isRoot) for (const path of [folder, join(folder, 'password')]) chownSync(path, NOBODY, NOBODY);
  const shell = spawn('sh', ['-c', RUN_POSTGRES, programs, folder, `-p ${port} -h 127.0.0.1 -k '' ${settings}`], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'pipe', 'inherit'],
    // Postgres refuses to run as root.
    ...(isRoot && { uid: NOBODY, gid: NOBODY }),
  });
  const exited = once(shell, 'exit');
  async function order(words: string) {
    shell.stdin.write(`${words}\n`);
    await Promise.race([once(shell.stdout, 'data'), exited]);
    if (shell.exitCode !== null) throw new Error(`Postgres did not ${words}; its log is above`);
  }
  await order('start');
  return {
    url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`,
    log: () => readFileSync(join(folder, 'log'), 'utf8'),
    pid: () => parseInt(readFileSync(join(folder, 'data/postmaster.pid'), 'utf8')),
    /** With no checkpoint, so that the next start has to recover from the write-ahead log. */
    crash: () => order('stop -m immediate'),
    start: () => order('start'),
    async [Symbol.asyncDispose]() {
      shell.stdin.end();
      await exited;
    },
  };
}
