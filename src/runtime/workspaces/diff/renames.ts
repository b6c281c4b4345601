import { posix } from 'node:path';
import type { Pacer } from '../../../platform/pacer.ts';
import { MAX_BLOB_BYTES } from '../../../store/blob-store.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { contentKey, LINK_MODE, sizeOf, type FileChange } from './changes.ts';
import { fetchContents, lineKey, linesOf, type Content } from './contents.ts';

// Edited renames are sought only when the files in question are few enough to read twice.
const MAX_CANDIDATES = 1000;
const MAX_CANDIDATE_BYTES = 4 * 1024 * 1024;
const MIN_SIMILARITY = 50;
/** A line that more files have says little about any of them, and would cost a step for each pair of files. */
const MAX_HOLDERS = 32;

/** Joins a removal and an addition into one change, wherever the content is the same or much the same. */
export async function findRenames(trees: TreeStore, changes: FileChange[], pacer: Pacer): Promise<FileChange[]> {
  const removed = new Set<FileChange>();
  const added = new Set<FileChange>();
  for (const change of changes) {
    if (pacer.due) await pacer.pause();
    if (change.changesKind) continue;
    if (!change.after && sizeOf(change.before) > 0) removed.add(change);
    if (!change.before && sizeOf(change.after) > 0) added.add(change);
  }
  const join: Join = (source, target, similarity) => {
    Object.assign(target, { before: source.before, similarity });
    source.before = undefined;
    removed.delete(source);
    added.delete(target);
  };
  const candidates = { removed, added, join };
  // By name first, so that equal files in a folder that moved each keep their own.
  await joinEqual(candidates, (change) => `${baseName(change)}/${contentKey(sideOf(change))}`, pacer);
  await joinEqual(candidates, (change) => contentKey(sideOf(change)), pacer);
  await joinSimilar(trees, candidates, pacer);
  return changes.filter(({ before, after }) => before ?? after);
}

type Join = (source: FileChange, target: FileChange, similarity: number) => void;

interface Candidates {
  removed: Set<FileChange>;
  added: Set<FileChange>;
  join: Join;
}

const sideOf = (change: FileChange) => (change.after ?? change.before)!;
const baseName = (change: FileChange): string => posix.basename(sideOf(change).path);

async function joinEqual({ removed, added, join }: Candidates, keyOf: (change: FileChange) => string, pacer: Pacer) {
  if (removed.size === 0 || added.size === 0) return;
  const sources = new Map<string, FileChange[]>();
  for (const source of [...removed].reverse()) {
    if (pacer.due) await pacer.pause();
    addTo(sources, keyOf(source), source);
  }
  for (const target of added) {
    if (pacer.due) await pacer.pause();
    const source = sources.get(keyOf(target))?.pop();
    if (source) join(source, target, 100);
  }
}

async function joinSimilar(trees: TreeStore, { removed, added, join }: Candidates, pacer: Pacer): Promise<void> {
  if (removed.size === 0 || added.size === 0 || removed.size + added.size > MAX_CANDIDATES) return;
  const isSmallFile = (change: FileChange): boolean =>
    sideOf(change).mode !== LINK_MODE && sizeOf(sideOf(change)) <= MAX_BLOB_BYTES;
  const sources = [...removed].filter(isSmallFile);
  const targets = [...added].filter(isSmallFile);
  const versions = [...sources, ...targets].map(sideOf);
  if (versions.reduce((bytes, version) => bytes + sizeOf(version), 0) > MAX_CANDIDATE_BYTES) return;
  const contentOf = await fetchContents(trees, versions);

  const holders = new Map<string, [source: number, bytes: number][]>();
  for (const [index, source] of sources.entries()) {
    for (const [line, bytes] of await bytesByLine(contentOf(source.before), pacer)) {
      if (pacer.due) await pacer.pause();
      if ((holders.get(line)?.length ?? 0) <= MAX_HOLDERS) addTo(holders, line, [index, bytes]);
    }
  }
  const best: Parameters<Join>[] = [];
  for (const target of targets) {
    const shared = new Uint32Array(sources.length);
    for (const [line, bytes] of await bytesByLine(contentOf(target.after), pacer)) {
      if (pacer.due) await pacer.pause();
      const holding = holders.get(line) ?? [];
      if (holding.length > MAX_HOLDERS) continue;
      for (const [index, held] of holding) shared[index]! += Math.min(bytes, held);
    }
    const scores = sources.map(({ before }, at) => shared[at]! / Math.max(sizeOf(before), sizeOf(target.after)));
    const score = Math.max(...scores);
    // Lines in another order share every byte, but 100 would claim that nothing changed.
    const similarity = Math.min(99, Math.floor(score * 100));
    if (similarity >= MIN_SIMILARITY) best.push([sources[scores.indexOf(score)]!, target, similarity]);
  }
  for (const pair of best.sort((a, b) => b[2] - a[2])) if (removed.has(pair[0])) join(...pair);
}

/** How many of a text's bytes each distinct line makes up. */
async function bytesByLine(content: Content, pacer: Pacer): Promise<Map<string, number>> {
  const bytes = new Map<string, number>();
  for (const line of (await linesOf(content, pacer)) ?? []) {
    if (pacer.due) await pacer.pause();
    const key = lineKey(line);
    bytes.set(key, (bytes.get(key) ?? 0) + line.length);
  }
  return bytes;
}

function addTo<Item>(groups: Map<string, Item[]>, key: string, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}
