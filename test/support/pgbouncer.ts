import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findOnPath } from '../../bin/programs.js';
import { freePort, isRoot } from './programs.ts';

const NOBODY = 65534;
const program = [...findOnPath('pgbouncer'), '/usr/sbin/pgbouncer'].find((path) => existsSync(path));

/** Under CI=true its tests run, and fail, without it. */
export const hasPgBouncer = program !== undefined || process.env.CI === 'true';
if (!hasPgBouncer) console.warn('\nSKIPPING the tests that need pgbouncer: it is not installed.\n');

/** A pooler in transaction mode, with its default settings otherwise, in front of one database. */
export async function startPgBouncer(databaseUrl: string, poolSize = 4) {
  if (!program) throw new Error('pgbouncer is not installed');
  const { hostname, port, username, password } = new URL(databaseUrl);
  const [folder, own] = [mkdtempSync(join(tmpdir(), 'bulkhead-pgbouncer-')), await freePort()];
  chmodSync(folder, 0o755);
  writeFileSync(join(folder, 'users'), `"${username}" "${password}"\n`);
  const settings = [
    '[databases]',
    `* = host=${hostname} port=${port}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${own}`,
    'unix_socket_dir =',
    'auth_type = scram-sha-256',
    `auth_file = ${join(folder, 'users')}`,
    'pool_mode = transaction',
    `default_pool_size = ${poolSize}`,
  ];
  writeFileSync(join(folder, 'settings.ini'), settings.join('\n'));
  // It refuses to run as root.
  const child = spawn(program, [join(folder, 'settings.ini')], {
    cwd: '/',
    ...(isRoot && { uid: NOBODY, gid: NOBODY }),
  });
  const exited = once(child, 'exit');
  let log = '';
  await new Promise((resolve, reject) => {
    child.stderr.on('data', (text) => (log += text).includes('process up') && resolve(undefined));
    exited.then(() => reject(new Error(`pgbouncer did not start: ${log}`)), reject);
  });
  return {
    url: Object.assign(new URL(databaseUrl), { port: own }).href,
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}
