import { notAFile } from '../file-errors.ts';
import type { Found, GrepLine, GrepQuery } from '../sandbox.ts';
import { GitignoreFilter } from './gitignore.ts';
import { LineCollector } from './line-collector.ts';
import { LinePattern } from './line-pattern.ts';
import { PathPattern } from './path-pattern.ts';
import type { FileSource, SourceEntry } from './source.ts';
import { asBuffer, isBinary, NEWLINE, utf16Encoding, utf8Converter, withHead } from './text.ts';
import { walk } from './walk.ts';

/** How much of one line is searched, so that a file with no line ends costs bounded memory. */
const MAX_LINE_BYTES = 16 * 1024 * 1024;

/** Searches text files line by line. It takes no signal and can be slow: run it in a process that can be killed. */
export async function grep(source: FileSource, query: GrepQuery): Promise<Found<GrepLine>> {
  const pattern = new LinePattern(query);
  const collector = new LineCollector(pattern, query);
  for await (const paths of filesToSearch(source, query, pattern)) {
    let index = 0;
    for await (const content of source.read(paths)) {
      collector.startFile(paths[index++]!);
      if (content instanceof Uint8Array && !utf16Encoding(content)) {
        const bytes = asBuffer(content);
        if (pattern.mayMatch(bytes) && !isBinary(bytes)) collector.add(decodeLines(bytes, true), false);
      } else if (content) {
        await searchPieces(content instanceof Uint8Array ? [content] : content, collector);
      }
      if (collector.found.more) return collector.found;
    }
  }
  return collector.found;
}

async function* filesToSearch(
  source: FileSource,
  { path, include }: GrepQuery,
  lines: LinePattern,
): AsyncGenerator<string[]> {
  const pattern = PathPattern.parse(include?.replace(/\/$/, '/**') || '**');
  const { kind } = await source.stat(path);
  if (kind === 'file') return yield [path];
  if (kind !== 'folder') throw notAFile(path);
  const filter = await GitignoreFilter.above(source, path);
  const wants = (file: SourceEntry): boolean => {
    const sketch = source.sketch?.(file);
    return !sketch || lines.mayMatchSketch(sketch);
  };
  for await (const batch of walk(source, path, { pattern, filter, wants })) {
    yield batch.filter((entry) => entry.kind === 'file').map((entry) => entry.path);
  }
}

async function searchPieces(
  pieces: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  collector: LineCollector,
): Promise<void> {
  let toUtf8: ((piece: Buffer) => Buffer) | undefined;
  let atStart = true;
  let openLine: Buffer[] = [];
  let room = MAX_LINE_BYTES;
  for await (const piece of withHead(pieces)) {
    if (!toUtf8 && isBinary(piece)) return;
    const bytes = (toUtf8 ??= utf8Converter(piece))(piece);
    const wholeLinesEnd = bytes.lastIndexOf(NEWLINE) + 1;
    if (wholeLinesEnd > 0) {
      const firstEnd = bytes.indexOf(NEWLINE);
      openLine.push(bytes.subarray(0, Math.min(firstEnd, room)), bytes.subarray(firstEnd, wholeLinesEnd));
      collector.add(decodeLines(Buffer.concat(openLine), atStart), true);
      if (collector.found.more) return;
      atStart = false;
      openLine = [];
      room = MAX_LINE_BYTES;
    }
    const rest = bytes.subarray(wholeLinesEnd, wholeLinesEnd + room);
    if (rest.length > 0) openLine.push(Buffer.from(rest));
    room -= rest.length;
  }
  collector.add(decodeLines(Buffer.concat(openLine), atStart), false);
}

function decodeLines(utf8: Buffer, atStart: boolean): string {
  const text = utf8.toString().replaceAll('\r\n', '\n');
  return atStart && text.startsWith('\ufeff') ? text.slice(1) : text;
}
