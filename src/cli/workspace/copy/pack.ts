import { isUtf8 } from 'node:buffer';
import * as fs from 'node:fs';
import { posix } from 'node:path';
import { BulkheadError } from '../../../client/index.ts';
import { Pacer } from '../../../platform/pacer.ts';
import { kindOf } from '../../../sandbox-local/files/locate.ts';
import { quoted } from '../../../store/trees/archive/errors.ts';
import { BLOCK, encodeHeader, paddingAfter, ZEROS } from '../../../store/trees/archive/header.ts';
import { PIECE_BYTES } from '../../../store/trees/archive/streams.ts';
import { MODE_BITS } from '../../../store/trees/format.ts';
import type { Kind } from './placing.ts';
import type { Progress } from '../../progress.ts';

const TYPES = { file: '0', link: '2', folder: '5' };

export interface LocalEntry {
  local: string;
  /** Its path in the workspace. */
  name: string;
  kind: Kind;
  mode: number;
  size: number;
}

function textOf(bytes: Buffer, where: string): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw new BulkheadError('invalid_path', `${quoted(bytes.toString())} in ${quoted(where)} is not valid UTF-8.`);
}

export function localEntry(local: string, name: string): LocalEntry {
  const stats = fs.lstatSync(local);
  return { local, name, kind: kindOf(stats), mode: stats.mode & MODE_BITS, size: stats.isFile() ? stats.size : 0 };
}

export function* childrenOf(folder: LocalEntry): Generator<LocalEntry> {
  for (const bytes of fs.readdirSync(folder.local, 'buffer')) {
    const name = textOf(bytes, folder.local);
    // Joining would take `link/..` for the folder that holds the link.
    yield localEntry(`${folder.local}/${name}`, posix.join(folder.name, name));
  }
}

/** An entry and all below it, a folder before what it holds. */
export async function* walk(top: LocalEntry, signal: AbortSignal): AsyncGenerator<LocalEntry> {
  const pacer = new Pacer(signal);
  function* from(entry: LocalEntry): Generator<LocalEntry> {
    yield entry;
    if (entry.kind === 'folder') for (const child of childrenOf(entry)) yield* from(child);
  }
  for (const entry of from(top)) {
    if (pacer.due) await pacer.pause();
    yield entry;
  }
}

/** Stops at the size that the header has promised. */
function* contentOf({ local, size }: LocalEntry): Generator<Buffer> {
  const descriptor = fs.openSync(local, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW);
  try {
    for (let left = size; left > 0;) {
      const piece = Buffer.allocUnsafe(Math.min(left, PIECE_BYTES));
      const length = fs.readSync(descriptor, piece);
      if (length === 0) throw new BulkheadError('write_conflict', `${quoted(local)} shrank while it was read.`);
      left -= length;
      yield piece.subarray(0, length);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

export function headerOf(kind: keyof typeof TYPES, name: string, mode: number, size = 0, link = ''): Buffer {
  // Without a comment, the server would leave out a `._` file that looks like one that macOS's tar has made up.
  return encodeHeader({ type: TYPES[kind], name, link, mode, size }, 0, name.includes('._') ? 'kept' : undefined);
}

/** A tar of the entries, with `lastHeaders` after them. */
export async function* pack(
  entries: AsyncIterable<LocalEntry>,
  lastHeaders: Buffer[],
  progress: Progress,
): AsyncGenerator<Uint8Array> {
  for await (const entry of entries) {
    const { local, name, kind, mode, size } = entry;
    if (kind === 'other') continue;
    progress.entries++;
    const link = kind === 'link' ? textOf(fs.readlinkSync(local, 'buffer'), local) : '';
    yield headerOf(kind, name || '.', mode, size, link);
    if (kind === 'file') yield* progress.counted(contentOf(entry));
    yield paddingAfter(size);
  }
  yield* lastHeaders;
  yield ZEROS.subarray(0, 2 * BLOCK);
}
