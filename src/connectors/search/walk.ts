import { Pacer } from '../../platform/pacer.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { PathPattern } from './path-pattern.ts';
import type { FileSource, SourceEntry } from './source.ts';

const BATCH_SIZE = 256;

/** Decides what a walk leaves out. A name that the pattern spells out is never left out. */
export interface Filter {
  /** The filter for the entries of `folder`, which lies directly in this filter's own. */
  enter(folder: string, entries: readonly SourceEntry[], named: boolean): Filter | Promise<Filter>;
  skips(path: string, entry: SourceEntry): boolean;
}

export interface WalkedEntry {
  path: string;
  kind: SourceEntry['kind'];
}

export interface WalkOptions {
  pattern: PathPattern;
  filter: Filter;
  /** A quick test of each entry, which comes before the pattern and the filter. */
  wants?(this: void, entry: SourceEntry): boolean;
  signal?: AbortSignal;
}

interface OpenFolder {
  path: string;
  pattern: PathPattern;
  filter: Filter;
  /** Last name first. */
  remaining: SourceEntry[];
}

export const childPath = (folder: string, name: string): string => (folder ? `${folder}/${name}` : name);

/** Yields, in batches, what matches under `start`: depth first, with each folder's entries in order of name. */
export async function* walk(
  source: FileSource,
  start: string,
  { pattern, filter, wants, signal }: WalkOptions,
): AsyncGenerator<WalkedEntry[]> {
  async function open(path: string, pattern: PathPattern, outer: Filter, named: boolean): Promise<OpenFolder> {
    signal?.throwIfAborted();
    const entries = await source.list(path);
    const remaining = (wants ? entries.filter(wants) : entries).toSorted((a, b) => (a.name < b.name ? 1 : -1));
    return { path, pattern, remaining, filter: await outer.enter(path, entries, named) };
  }

  const stack = [await open(start, pattern, filter, start !== '')];
  let batch: WalkedEntry[] = [];
  const pacer = new Pacer(signal);
  for (let folder = stack.at(-1); folder; folder = stack.at(-1)) {
    if (pacer.due) await pacer.pause();
    const entry = folder.remaining.pop();
    if (!entry) {
      stack.pop();
      continue;
    }
    const { name, kind } = entry;
    const { found, named, inside } = folder.pattern.match(name, kind === 'other' ? 'file' : kind);
    if (!found && !inside) continue;
    const path = childPath(folder.path, name);
    if (!named && folder.filter.skips(path, entry)) continue;
    if (found && batch.push({ path, kind }) === BATCH_SIZE) {
      yield batch;
      batch = [];
    }
    if (inside && (kind === 'folder' || (await leadsToFolder(source, path)))) {
      stack.push(await open(path, inside, folder.filter, named));
    }
  }
  if (batch.length > 0) yield batch;
}

async function leadsToFolder(source: FileSource, link: string): Promise<boolean> {
  try {
    return (await source.stat(link)).kind === 'folder';
  } catch (error) {
    if (error instanceof BulkheadError) return false;
    throw error;
  }
}
