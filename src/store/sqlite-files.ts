import { closeSync, fsyncSync, linkSync, openSync, rmSync } from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import { BulkheadError } from '../protocol/errors.ts';

function checkWhole(path: string): void {
  using database = new DatabaseSync(path, { readOnly: true });
  const { quick_check: verdict } = database.prepare('pragma quick_check(1)').get()!;
  if (verdict !== 'ok') throw new Error(String(verdict));
  database.prepare('select 1 from signing_keys').get();
}

/** Writes a database as it is at one moment to a new file, which appears only once it is whole, checked and on disk. */
export function copySqlite(from: string, to: string): void {
  const partial = `${to}.${process.pid}.partial`;
  const descriptor = openSync(partial, 'wx', 0o600);
  try {
    {
      using source = new DatabaseSync(from, { readOnly: true, timeout: 5000 });
      source.prepare('vacuum into ?').run(partial);
    }
    checkWhole(partial);
    fsyncSync(descriptor);
    // Unlike a rename, this replaces nothing.
    linkSync(partial, to);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new BulkheadError(
      'invalid_request',
      code === 'EEXIST' ? `${to} already exists.` : `${from} could not be copied as a Bulkhead database: ${message}.`,
    );
  } finally {
    closeSync(descriptor);
    rmSync(partial);
  }
}
