import { hash } from 'node:crypto';
import type { Pacer } from '../../../platform/pacer.ts';
import { isChunked, readContent } from '../../../store/trees/content.ts';
import type { TreeStore } from '../../../store/trees/tree-store.ts';
import { sizeOf, type Version } from './changes.ts';

// Text is compared in memory. Anything larger streams as a binary patch.
export const MAX_TEXT_BYTES = 8 * 1024 * 1024;
export const MAX_TEXT_LINES = 200_000;

export interface Content {
  size: number;
  /** Can be called again. */
  read(): Iterable<Buffer> | AsyncIterable<Buffer>;
}

/** Fetches the small files together, and returns the means to read any of the versions. No version reads as empty. */
export async function fetchContents(
  trees: TreeStore,
  versions: (Version | undefined)[],
): Promise<(version: Version | undefined) => Content> {
  const hashes = versions.flatMap((version) =>
    version?.entry.kind === 'file' && !isChunked(version.entry) ? version.entry.hash : [],
  );
  const blobs = new Map((await trees.blobs(hashes)).map((blob, index) => [hashes[index], blob]));
  return (version) => ({
    size: sizeOf(version),
    read() {
      if (!version) return [];
      const { entry } = version;
      if (entry.kind === 'link') return [Buffer.from(entry.target)];
      return isChunked(entry) ? readContent(trees, entry) : [blobs.get(entry.hash)!];
    },
  });
}

export async function wholeOf(content: Content): Promise<Buffer> {
  return Buffer.concat(await Array.fromAsync(content.read()));
}

/** The lines with their ends, one character for each byte, so that any encoding survives. Undefined unless text. */
export async function linesOf(content: Content, pacer: Pacer): Promise<string[] | undefined> {
  if (content.size > MAX_TEXT_BYTES) return undefined;
  const bytes = await wholeOf(content);
  if (bytes.includes(0)) return undefined;
  const text = bytes.toString('latin1');
  const lines: string[] = [];
  for (let start = 0; start < text.length;) {
    if (lines.length === MAX_TEXT_LINES) return undefined;
    if (lines.length % 1024 === 0 && pacer.due) await pacer.pause();
    const end = text.indexOf('\n', start) + 1 || text.length;
    lines.push(text.slice(start, end));
    start = end;
  }
  return lines;
}

/** What to keep a line under in a Map. V8 hashes a long string by its length alone, so that such lines would collide. */
export const lineKey = (line: string): string => (line.length < 10_000 ? line : `\0${hash('sha256', line)}`);
