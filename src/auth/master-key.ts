import { randomBytes } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fsyncSync,
  linkSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { BulkheadError } from '../protocol/errors.ts';

const KEY_BYTES = 32;

export interface MasterKeys {
  current: Buffer | undefined;
  /** The key that a rotation moves to. */
  next: Buffer | undefined;
  /** Where `current` belongs, unless it comes from the environment. */
  file?: string;
}

export const nextKeyFile = (file: string): string => `${file}.next`;

export function parseMasterKey(text: string, source: string): Buffer {
  const key = Buffer.from(text, 'base64');
  if (key.length === KEY_BYTES && /^[\w+/-]{43}=?$/.test(text.trim())) return key;
  throw new BulkheadError('invalid_request', `${source} must hold ${KEY_BYTES} random bytes in base64.`, {
    details: 'Make one with: openssl rand -base64 32',
  });
}

export const readKeyFile = (path: string): Buffer | undefined =>
  existsSync(path) ? parseMasterKey(readFileSync(path, 'utf8'), path) : undefined;

/** A power cut must not take a key's name from its folder once the database depends on that key. */
function flushFolderOf(path: string): void {
  const folder = openSync(dirname(path), 'r');
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

/** The file appears whole or not at all, and of two processes that make it, both get the first one's key. */
export function createKeyFile(path: string): Buffer {
  const draft = `${path}.${process.pid}`;
  try {
    writeFileSync(draft, `${randomBytes(KEY_BYTES).toString('base64')}\n`, { mode: 0o600, flush: true });
    linkSync(draft, path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  flushFolderOf(path);
  return readKeyFile(path)!;
}

/** Ends a rotation whose keys are both in files. The old key is kept for older backups, at the path that is returned. */
export function promoteKeyFile(keys: MasterKeys): string | undefined {
  const { file, next } = keys;
  if (!file || !next || !readKeyFile(nextKeyFile(file))?.equals(next)) return undefined;
  const kept = `${file}.until-${new Date().toISOString().replaceAll(/[-:.]/g, '')}`;
  linkSync(file, kept);
  renameSync(nextKeyFile(file), file);
  Object.assign(keys, { current: next, next: undefined });
  return kept;
}
