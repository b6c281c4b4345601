import { once } from 'node:events';
import { realpathSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { findOnPath, fromCondaForge } from '../../bin/programs.js';

export const isRoot = process.getuid?.() === 0;

// Root's own cache folder is closed to the users that Postgres and jails run as.
const CACHE = isRoot ? '/var/cache/bulkhead' : undefined;

/** The folder of an installed program, else of conda-forge's. Without either it warns, and under CI=true it throws. */
export async function obtain(spec: string, installed: string[]): Promise<string | undefined> {
  if (installed[0]) return dirname(realpathSync(installed[0]));
  const folder = await fromCondaForge(spec, CACHE).catch((error: Error) => console.error(error.message));
  if (folder) return folder;
  const problem = `${spec} is not installed, and micromamba is missing or could not fetch it`;
  if (process.env.CI === 'true') throw new Error(problem);
  console.warn(`\nSKIPPING the tests that need ${spec}: ${problem}.\n`);
  return undefined;
}

/** The path of a program, which the conda-forge package `spec` has. */
export async function obtainProgram(name: string, spec = name): Promise<string | undefined> {
  const [installed] = findOnPath(name);
  const folder = installed ? dirname(installed) : await obtain(spec, []);
  return folder && join(folder, name);
}

export async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}
