import { existsSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

/** Relative entries are left out, since the current folder is not trusted. */
export function findProgram(name: string, path = process.env.PATH ?? ''): string | undefined {
  const folders = path.split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find((file) => existsSync(file));
}
