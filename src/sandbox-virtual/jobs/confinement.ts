import { execFile } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, extname, join } from 'node:path';
import { promisify } from 'node:util';
import type { ChildProgram } from '../../platform/child-pool-process.ts';
import { findProgram } from '../../platform/programs.ts';

/** src or dist. */
const CODE = join(import.meta.dirname, '../..');
const ENTRY = join(CODE, `sandbox-virtual/child/main${extname(import.meta.filename)}`);
const PROBE_TIMEOUT_MS = 10_000;

/** What Node itself needs. Not all of /usr, where people keep applications with their data. */
const LIBRARIES = ['/lib', '/lib64', '/usr/lib', '/usr/lib64', '/usr/local/lib', '/etc/ld.so.cache'];

/** The code and its packages, but not the folder that holds them, as the data folder may be there too. */
function readablePaths(): string[] {
  const searched = createRequire(ENTRY).resolve.paths('just-bash') ?? [];
  const packages = searched.filter((path) => basename(path) === 'node_modules' && existsSync(path));
  const paths = [CODE, join(CODE, '../package.json'), ...packages];
  return [...new Set([...paths, ...paths.map((path) => realpathSync(path))])];
}

function bubblewrapCommand(readable: string[]): string[] {
  // A child has no PATH of its own to find it by.
  const bubblewrap = findProgram('bwrap') ?? findProgram('bwrap', '/usr/bin');
  if (!bubblewrap) return [];
  const node = [process.execPath, join(dirname(process.execPath), '../lib')];
  return [
    bubblewrap,
    ...'--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent --new-session'.split(' '),
    ...[...new Set([...LIBRARIES, ...node, ...readable])].flatMap((path) => ['--ro-bind-try', path, path]),
    // All that is needed of /proc: the loader finds the libraries beside a program through this link.
    '--symlink',
    process.execPath,
    '/proc/self/exe',
    ...'--remount-ro / --'.split(' '),
  ];
}

type ConfinedChild = Required<Omit<ChildProgram, 'heapMb'>>;

/** How to start a child, supposing that bubblewrap works if it is installed. */
export function childInBubblewrap(): ConfinedChild {
  const readable = readablePaths();
  const nodeFlags = ['--permission', ...readable.map((path) => `--allow-fs-read=${path}`)];
  return { entry: ENTRY, nodeFlags, wrapper: bubblewrapCommand(readable) };
}

/** How to start a child: always under Node's permission model, and in bubblewrap if that works on this host. */
export async function confinedChild(): Promise<ConfinedChild> {
  const { wrapper, ...program } = childInBubblewrap();
  if (wrapper.length === 0) return { ...program, wrapper };
  const probe = [...wrapper.slice(1), process.execPath, '--eval', '0'];
  const works = await promisify(execFile)(wrapper[0]!, probe, { env: {}, timeout: PROBE_TIMEOUT_MS }).catch(
    () => false,
  );
  return { ...program, wrapper: works ? wrapper : [] };
}
