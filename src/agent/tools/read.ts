import { setImmediate } from 'node:timers/promises';
import { z } from 'zod';
import { workspacePath } from '../../connectors/paths.ts';
import type { Sandbox } from '../../connectors/sandbox.ts';
import { isBinary, utf16Encoding, utf8Converter, withHead } from '../../connectors/search/text.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { Content } from '../history.ts';
import { imageForModel, imageInfo, MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, startsLikeImage } from './image.ts';
import { filePath, toolInput } from './input.ts';
import { counted, KB, MAX_BYTES, MAX_LINES, MB, PAGE_LIMIT, withNote } from './output.ts';
import { MAX_LINE_BYTES, Page } from './page.ts';
import { defineTool } from './tool.ts';
import { wholeFile } from './whole-file.ts';

export const readTool = defineTool({
  name: 'read',
  description:
    `Read a text file, up to ${PAGE_LIMIT} at a time. Lines over ${MAX_LINE_BYTES / KB} KB are clipped. ` +
    'Also shows PNG, JPEG, GIF and WebP images.',
  input: toolInput({
    path: filePath,
    offset: z.int().min(1).optional().describe('The line to start at, from 1'),
    limit: z.int().min(1).optional().describe('The most lines to return'),
  }),
  readOnly: true,
  async run({ path: given, offset = 1, limit = MAX_LINES }, context) {
    const sandbox = await context.sandbox();
    const path = workspacePath(sandbox.root, given);
    try {
      return await readFile(sandbox, path, offset, Math.min(limit, MAX_LINES), context.signal);
    } catch (error) {
      if (!isErrorOf(error, 'not_a_file') || (await sandbox.stat(path)).kind !== 'folder') throw error;
      throw new BulkheadError('not_a_file', `${path || '.'} is a folder. Use glob to see what is in it.`);
    }
  },
});

async function readFile(
  sandbox: Sandbox,
  path: string,
  firstLine: number,
  maxLines: number,
  signal: AbortSignal,
): Promise<string | Content[]> {
  let head: Buffer | undefined;
  let toUtf8: ((piece: Buffer) => Buffer) | undefined;
  const page = new Page({ firstLine, maxLines, clipMark: (line, shown) => clipMark(path, head!, line, shown) });
  for await (const piece of withHead(sandbox.readFile(path))) {
    // Pieces from a cache come without a pause, and a far offset would then hold up the server.
    if (head) await setImmediate();
    else if (isBinary(piece)) return readBinary(sandbox, path, piece);
    signal.throwIfAborted();
    head ??= piece;
    toUtf8 ??= utf8Converter(head);
    page.push(toUtf8(piece));
    if (page.full) break;
  }
  page.end();

  const lastLine = page.nextLine - 1;
  if (page.full) {
    return withNote(page.text, `Lines ${firstLine}-${lastLine} are shown. Continue with offset=${page.nextLine}.`);
  }
  if (lastLine > 0 && firstLine > lastLine) {
    const message = `Offset ${firstLine} is past the end of ${path}, which has ${counted(lastLine, 'line')}.`;
    throw new BulkheadError('offset_out_of_range', message);
  }
  return page.text || `[${path} is empty.]`;
}

function clipMark(path: string, head: Buffer, line: number, shownBytes: number): string {
  const file = `'./${path.replaceAll("'", String.raw`'\''`)}'`;
  const wholeLine = utf16Encoding(head)
    ? `iconv -f UTF-16 -t UTF-8 ${file} | sed -n ${line}p`
    : `sed -n ${line}p ${file}`;
  return `… [Line ${line} is clipped. For more of it, run: ${wholeLine} | tail -c +${shownBytes + 1} | head -c ${MAX_BYTES}]`;
}

async function readBinary(sandbox: Sandbox, path: string, head: Buffer): Promise<string | Content[]> {
  if (startsLikeImage(head)) {
    const bytes = await wholeFile(sandbox, path, MAX_IMAGE_BYTES);
    const image = bytes && imageForModel(bytes);
    if (image) return [image];
    if (!bytes || imageInfo(bytes)) {
      const limits = `${MAX_IMAGE_BYTES / MB} MB and ${MAX_IMAGE_SIDE} pixels a side`;
      throw new BulkheadError('too_large', `${path} is too large an image to show. Make a copy within ${limits}.`);
    }
  }
  const { size } = await sandbox.stat(path);
  return `[${path} is a binary file of ${counted(size, 'byte')}. Use bash to inspect it.]`;
}
