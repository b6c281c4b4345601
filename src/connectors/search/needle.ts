/**
 * Finds every occurrence of a string, overlapping ones too, in text that may come in pieces (Knuth-Morris-Pratt).
 * `indexOf` takes quadratic time on repetitive input, and tenants choose both sides of searches that run in the server.
 */
export class Needle {
  readonly text: string;
  /** For each prefix, the length of the longest shorter prefix that it ends with. */
  readonly #fallback: Uint32Array;
  #partial = 0;

  /** `text` must not be empty. */
  constructor(text: string) {
    this.text = text;
    this.#fallback = new Uint32Array(text.length + 1);
    for (let at = 1; at < text.length; at++) {
      this.#fallback[at + 1] = this.#extend(this.#fallback[at]!, text.charCodeAt(at));
    }
  }

  /** How many of the last characters searched could be the start of an occurrence. */
  get partial(): number {
    return this.#partial;
  }

  /** Forgets the pieces so far. */
  reset(): void {
    this.#partial = 0;
  }

  /** Yields where each occurrence starts: below 0 for one that began in an earlier piece. */
  *search(piece: string): Generator<number> {
    for (let end = this.#nextEnd(piece, 0); end > 0; end = this.#nextEnd(piece, end)) yield end - this.text.length;
  }

  #nextEnd(piece: string, from: number): number {
    const first = this.text.charAt(0);
    for (let at = from; at < piece.length; at++) {
      if (this.#partial === 0 && (at = piece.indexOf(first, at)) < 0) break;
      this.#partial = this.#extend(this.#partial, piece.charCodeAt(at));
      if (this.#partial === this.text.length) {
        this.#partial = this.#fallback[this.#partial]!;
        return at + 1;
      }
    }
    return -1;
  }

  #extend(matched: number, code: number): number {
    while (matched > 0 && this.text.charCodeAt(matched) !== code) matched = this.#fallback[matched]!;
    return this.text.charCodeAt(matched) === code ? matched + 1 : 0;
  }
}
