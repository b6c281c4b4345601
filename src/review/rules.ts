import { dirname } from 'node:path/posix';
import { z } from 'zod';
import { decodeText } from '../agent/tools/bytes.ts';
import { validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { AnyCaseSeverity } from '../protocol/reviews.ts';
import { readBlobs } from './git/contents.ts';
import type { Repository } from './git/repository.ts';
import { PathList } from './path-list.ts';
import { parseYaml } from './yaml.ts';

const MAX_FILE_BYTES = 64 * 1024;
const MAX_GUIDES = 100;
const SETTINGS_FILE = /^\.bulkhead\/review\.ya?ml$/i;
const GUIDE_FILE = /^([^\n]*\/)?AGENTS\.md$/i;

const listOf = (item: z.ZodString) => z.preprocess((given) => [given].flat(), z.array(item).max(200));
const Patterns = listOf(z.string().trim().min(1));

const Settings = z.strictObject({
  paths: Patterns.default([]),
  ignore: Patterns.default([]),
  instructions: listOf(z.string()).default([]),
  threshold: AnyCaseSeverity.default('low'),
  model: z.string().trim().min(1).max(256).optional(),
  secondPass: z.boolean().default(false),
  reviewers: z.int().min(1).max(32).default(8),
  reviewerKb: z.int().min(4).max(1000).default(80),
});
const KEYS = new Map(Object.keys(Settings.shape).map((key) => [key.toLowerCase(), key]));

export interface Rules extends Omit<z.infer<typeof Settings>, 'paths' | 'ignore'> {
  /** Undefined is all. */
  paths: PathList | undefined;
  ignore: PathList;
  /** Each AGENTS.md above a changed file, the outermost first. */
  guides: { path: string; text: string }[];
}

async function parseSettings(text: string, what: string): Promise<Omit<Rules, 'guides'>> {
  const given = (text === '' ? undefined : await parseYaml(text, what)) ?? {};
  // A key with nothing after it is as good as absent.
  const entries = Object.entries(given).filter(([, value]) => value !== null);
  const spelled = entries.map(([key, value]) => [KEYS.get(key.toLowerCase().replaceAll(/[-_]/g, '')) ?? key, value]);
  const settings = validate(Settings, given.constructor === Object ? Object.fromEntries(spelled) : given, what);
  return {
    ...settings,
    paths: settings.paths.length > 0 ? new PathList(settings.paths, what) : undefined,
    ignore: new PathList(settings.ignore, what),
  };
}

/** Returns whether a file's folder holds one of `paths`, at any depth. */
export function isAbove(paths: string[]): (file: string) => boolean {
  const folders = new Set<string>();
  for (let path of paths) while (!folders.has((path = dirname(path)))) folders.add(path);
  return (file) => folders.has(dirname(file));
}

/** From the base commit, so that a change has no say in how it is reviewed. */
export async function readRules({ git, pathsOf }: Repository, base: string, changed: string[]): Promise<Rules> {
  const all = await pathsOf(base);
  const settingsPath = all.find((path) => SETTINGS_FILE.test(path));
  const guidePaths = all
    .filter((path) => GUIDE_FILE.test(path))
    .filter(isAbove(changed))
    .sort((a, b) => a.length - b.length)
    .slice(0, MAX_GUIDES);
  const paths = [...guidePaths, ...(settingsPath ? [settingsPath] : [])];
  const names = paths.map((path) => `${base}:${path}`);
  const blobs = await Array.fromAsync(readBlobs(names, MAX_FILE_BYTES, git));
  const texts = blobs.map((blob) => (blob ? decodeText(blob.start).replaceAll(/\r\n?/g, '\n') : ''));

  const what = `${settingsPath} at the base commit`;
  if (settingsPath && (blobs.at(-1)?.size ?? 0) > MAX_FILE_BYTES)
    throw new BulkheadError('too_large', `${what} is over ${MAX_FILE_BYTES / 1024} KB.`);
  return {
    ...(await parseSettings(settingsPath ? texts.at(-1)! : '', what)),
    guides: guidePaths.map((path, at) => ({ path, text: texts[at]!.trim() })).filter(({ text }) => text !== ''),
  };
}
