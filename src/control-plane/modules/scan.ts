import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeText } from '../../agent/tools/bytes.ts';

const SKIPPED_FOLDER = /^(node_modules|tests?|__tests__)$/;
const SOURCE = /(?<!\.d|\.test|\.spec|\.test-d)\.[cm]?[jt]sx?$/;

/** Space, a shebang, a comment or another directive. */
const LEADING = /\s+|#!.*|\/\/.*|\/\*[^]*?\*\/|(['"])use (?!agent\1|workflow\1)[\w ]+\1\s*;?/y;
const DIRECTIVE = /^(['"])use (agent|workflow)\1/;

function hasDirective(source: string): boolean {
  let at = (LEADING.lastIndex = 0);
  while (LEADING.test(source)) at = LEADING.lastIndex;
  return DIRECTIVE.test(source.slice(at));
}

/** The modules under a folder that start with 'use agent' or 'use workflow', in path order. Links are followed. */
export async function entryPoints(folder: string, seen = new Set<string>()): Promise<string[]> {
  const real = await realpath(folder);
  if (seen.has(real)) return [];
  seen.add(real);
  const files: string[] = [];
  for (const name of (await readdir(folder)).sort()) {
    if (name.startsWith('.') || SKIPPED_FOLDER.test(name)) continue;
    const path = join(folder, name);
    // A link that leads nowhere matters only if it is named like a module.
    const info = await stat(path).catch((error: unknown) => (SOURCE.test(name) ? Promise.reject(error) : undefined));
    if (info?.isDirectory()) files.push(...(await entryPoints(path, seen)));
    else if (info?.isFile() && SOURCE.test(name) && hasDirective(decodeText(await readFile(path)))) files.push(path);
  }
  return files;
}
