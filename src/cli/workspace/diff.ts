import { isUtf8 } from 'node:buffer';
import { BulkheadError, type Client } from '../../client/index.ts';
import { printJson, write } from '../output.ts';
import type { CommonOptions } from '../perform.ts';

const MAX_JSON_MB = 64;

export interface DiffOptions extends CommonOptions {
  id: string;
  since?: string;
}

/** A patch holds the bytes of the files, which need not be UTF-8. */
async function asJson(patch: AsyncIterable<Uint8Array>): Promise<{ encoding: string; patch: string }> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of patch) {
    if ((bytes += piece.length) > MAX_JSON_MB * 1024 ** 2) {
      throw new BulkheadError('too_large', `The patch is over ${MAX_JSON_MB} MB.`, { details: 'Leave out --json.' });
    }
    pieces.push(piece);
  }
  const whole = Buffer.concat(pieces);
  const encoding = isUtf8(whole) ? 'utf8' : 'base64';
  return { encoding, patch: whole.toString(encoding) };
}

export async function diff(client: Client, { id, since, json }: DiffOptions): Promise<void> {
  const patch = (await client.open('diffWorkspace', { params: { workspace: id }, query: { since } })).body!;
  if (json) return printJson(await asJson(patch));
  const pieces = process.stdout.isTTY ? patch.pipeThrough(new TextDecoderStream()) : patch;
  for await (const piece of pieces) await write(process.stdout, piece);
}
