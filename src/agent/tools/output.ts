import { lastBytes } from '../../connectors/output-tail.ts';

export const KB = 1024;
export const MB = 1024 * KB;

/** What one call of read or bash returns at most. */
export const MAX_LINES = 2000;
export const MAX_BYTES = 50 * KB;
export const PAGE_LIMIT = `${MAX_LINES} lines or ${MAX_BYTES / KB} KB`;

/** Keeps results with long paths or much context from filling the model's window. */
const MAX_SEARCH_BYTES = 100 * KB;

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Puts a note from the tool on a line of its own, after the text. */
export function withNote(text: string, note: string): string {
  return `${text}${text === '' || text.endsWith('\n') ? '' : '\n'}[${note}]`;
}

export const withVisibleNuls = (text: string): string => text.replaceAll('\0', '␀');

/** The end of a command's log, of which `skipped` says that the start is already gone. */
export function endOfLog({ text, skipped }: { text: string; skipped: boolean }, maxBytes = MAX_BYTES): string {
  const shown = lastBytes(withVisibleNuls(text), maxBytes);
  return skipped || shown.length < text.length ? `[Earlier output was left out.]\n${shown}` : shown;
}

/** Lists search results. `advice` tells the model how to see those that were left out. */
export function searchResults(lines: string[], more: boolean, advice: string): string {
  let room = MAX_SEARCH_BYTES;
  const fitting = lines.filter((line) => (room -= Buffer.byteLength(line) + 1) >= 0);
  const text = fitting.join('\n');
  return more || fitting.length < lines.length ? withNote(text, `More results were left out. ${advice}`) : text;
}
