import { randomUUID } from 'node:crypto';
import { closeSync, fsyncSync, openSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { BulkheadError } from '../protocol/errors.ts';

function checkWhole(path: string): void {
  using database = new DatabaseSync(path, { readOnly: true });
  const { quick_check: verdict } = database.prepare('pragma quick_check(1)').get()!;
  if (verdict !== 'ok') throw new Error(String(verdict));
  database.prepare('select 1 from signing_keys').get();
}

/** Makes a file that only its owner can read, and replaces none. `shown` is the name that the user knows. */
function create(path: string, shown: string): number {
  try {
    return openSync(path, 'wx', 0o600);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const problem = { EEXIST: 'already exists', ENOENT: 'is in a folder that does not exist' }[code!];
    throw new BulkheadError('invalid_request', `${shown} ${problem ?? `cannot be written (${code})`}.`);
  }
}

/** Writes a database as it is at one moment to a new file, which appears only once it is whole, checked and on disk. */
export function copySqlite(from: string, to: string): void {
  // In a container, each run can have the same process id.
  const partial = `${to}.${randomUUID()}.partial`;
  using cleanUp = new DisposableStack();
  const descriptor = cleanUp.adopt(create(partial, to), closeSync);
  cleanUp.defer(() => rmSync(partial, { force: true }));
  try {
    {
      using source = new DatabaseSync(from, { readOnly: true, timeout: 5000 });
      source.prepare('vacuum into ?').run(partial);
    }
    checkWhole(partial);
  } catch (error) {
    const { message } = error as Error;
    throw new BulkheadError('invalid_request', `${from} could not be copied as a Bulkhead database: ${message}.`);
  }
  fsyncSync(descriptor);
  // A hard link would do this in one step, but many disks and shares that hold backups have none.
  closeSync(create(to, to));
  renameSync(partial, to);
  fsyncSync(cleanUp.adopt(openSync(dirname(to), 'r'), closeSync));
}
