import { NEWLINE } from '../../connectors/search/text.ts';
import { characterStart } from './bytes.ts';
import { KB, MAX_BYTES } from './output.ts';

/** A third of a page at most, since each byte that is not UTF-8 is shown as three. */
export const MAX_LINE_BYTES = 16 * KB;

export interface PageOptions {
  firstLine: number;
  maxLines: number;
  /** The mark for a line of which only the first `shownBytes` are shown. */
  clipMark(line: number, shownBytes: number): string;
}

/** Takes one page of lines from a stream of UTF-8, holding no more than that page. */
export class Page {
  text = '';
  /** The number of the first line that has been neither passed over nor added. */
  nextLine = 1;
  /** Set once it is known that the file goes on after the page. */
  full = false;

  readonly #options: PageOptions;
  #room = MAX_BYTES;
  /** The start of the line that the last piece left unfinished, and its whole length so far. */
  #open: Buffer[] = [];
  #openLength = 0;

  constructor(options: PageOptions) {
    this.#options = options;
  }

  push(piece: Buffer): void {
    const { firstLine, maxLines } = this.#options;
    for (let start = 0; start < piece.length && !this.full;) {
      if (this.nextLine >= firstLine + maxLines) {
        this.full = true;
        return;
      }
      const newline = piece.indexOf(NEWLINE, start);
      const end = newline < 0 ? piece.length : newline;
      if (this.nextLine >= firstLine && this.#openLength <= MAX_LINE_BYTES) this.#open.push(piece.subarray(start, end));
      this.#openLength += end - start;
      if (newline >= 0) this.#endLine('\n');
      start = end + 1;
    }
  }

  end(): void {
    if (!this.full && this.#openLength > 0) this.#endLine('');
  }

  #endLine(ending: string): void {
    if (this.nextLine >= this.#options.firstLine) {
      const line = this.#openText() + ending;
      this.#room -= Buffer.byteLength(line);
      this.full = this.#room < 0 && this.text !== '';
      if (this.full) return;
      this.text += this.nextLine === 1 ? line.replace(/^\ufeff/, '') : line;
      this.#open = [];
    }
    this.#openLength = 0;
    this.nextLine++;
  }

  #openText(): string {
    const bytes = Buffer.concat(this.#open, Math.min(this.#openLength, MAX_LINE_BYTES + 1));
    if (bytes.length <= MAX_LINE_BYTES) return bytes.toString();
    const shown = characterStart(bytes, MAX_LINE_BYTES);
    return bytes.toString('utf8', 0, shown) + this.#options.clipMark(this.nextLine, shown);
  }
}
