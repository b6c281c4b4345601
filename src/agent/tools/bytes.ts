import { continuesCharacter, utf16Encoding } from '../../connectors/search/text.ts';

export const decodeText = (bytes: Uint8Array): string => new TextDecoder(utf16Encoding(bytes)).decode(bytes);

/** The nearest place at or before `at` where UTF-8 can be cut. */
export function characterStart(bytes: Uint8Array, at: number): number {
  let start = at;
  while (start > at - 3 && continuesCharacter(bytes[start])) start--;
  return start;
}
