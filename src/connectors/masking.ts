import { Needle } from './search/needle.ts';

export const MASK = '***';
/** What the tools put where they clip a line. */
const CLIP_MARK = '…';
/** Less than this of a value at a cut gives nothing away, and would often be there by chance. */
export const MIN_CUT_LENGTH = 4;
const MIN_LINE_LENGTH = 16;
/** Each is one more pass over all output. A 4,096-bit RSA key has about 50. */
const MAX_LINES = 64;
const MIN_MIDDLE_LENGTH = 400;
/** A shorter piece of a value, or of its base64, would turn up by chance. */
export const MIN_ENCODED_LENGTH = 8;

/** Masks values in text that comes in pieces. The result does not depend on where the pieces are cut. */
export class Masker {
  readonly #needles: Needle[];
  readonly #alwaysHeld: number;
  /** Text that could be the start of a value. The positions below count from its start. */
  #held = '';
  #spans: { start: number; end: number }[] = [];
  /** Where the text ends that the last mask already stands for. */
  #maskedTo = 0;

  /**
   * `blind`: always hold back as much as could start the longest value. Whoever both writes and reads the text could
   * otherwise learn a value one character at a time, from what is held back.
   */
  constructor(values: string[], { blind = false } = {}) {
    this.#needles = values.map((value) => new Needle(value));
    this.#alwaysHeld = blind ? Math.max(0, ...values.map((value) => value.length - 1)) : 0;
  }

  push(piece: string): string {
    let undecided = this.#alwaysHeld;
    for (const needle of this.#needles) {
      for (const at of needle.search(piece)) {
        const start = this.#held.length + at;
        this.#spans.push({ start, end: start + needle.text.length });
      }
      undecided = Math.max(undecided, needle.partial);
    }
    this.#held += piece;
    return this.#release(Math.max(0, this.#held.length - undecided));
  }

  /** Ends the text. If it was `cutShort`, the start of a value at its end is masked too. What comes next starts anew. */
  flush(cutShort = false): string {
    const end = this.#held.length;
    if (cutShort && end >= MIN_CUT_LENGTH) this.#spans.push({ start: 0, end });
    for (const needle of this.#needles) needle.reset();
    return this.#release(end);
  }

  /** For a text that stands alone. */
  whole(text: string): string {
    return this.push(text) + this.flush();
  }

  #release(length: number): string {
    let released = '';
    const later = [];
    for (const { start, end } of this.#spans.sort((a, b) => a.start - b.start)) {
      if (start >= length) {
        later.push({ start: start - length, end: end - length });
        continue;
      }
      // Values that overlap share one mask, so that no part of either shows.
      if (start >= this.#maskedTo) released += this.#held.slice(this.#maskedTo, start) + MASK;
      this.#maskedTo = Math.max(this.#maskedTo, end);
    }
    released += this.#held.slice(this.#maskedTo, length);
    this.#held = this.#held.slice(length);
    this.#spans = later;
    this.#maskedTo = Math.max(0, this.#maskedTo - length);
    return released;
  }
}

/** A search or a page shows some lines of a key without the rest. Its armour is the same in every key. */
const tellingLines = (secret: string): string[] =>
  secret
    .split('\n')
    .map((line) => line.trim())
    .filter((line) => line.length >= MIN_LINE_LENGTH && !/^-----.*-----$/.test(line))
    .slice(0, MAX_LINES);

/** A secret is often stored with a line end that the shell drops, so its trimmed value is masked too. */
export const valuesToMask = (secrets: readonly string[]): string[] =>
  [...new Set(secrets.flatMap((secret) => [secret, secret.trim(), ...tellingLines(secret)]))].filter(
    (value) => value !== '',
  );

/** The characters that a value gives to base64 wherever it stands in the encoded text, as in `user:value`. */
function base64Forms(value: string): string[] {
  return [0, 1, 2].map((shift) => {
    const bytes = Buffer.from(' '.repeat(shift) + value);
    return bytes.toString('base64').slice(Math.ceil((shift * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

/** A value as it is, and as programs write it into JSON, URLs and base64. */
export function encodedForms(value: string): string[] {
  const inJson = JSON.stringify(value).slice(1, -1);
  const inBase64 = base64Forms(value).filter((form) => form.length >= MIN_ENCODED_LENGTH);
  return [value, inJson, inJson.replaceAll('/', '\\/'), encodeURIComponent(value.toWellFormed()), ...inBase64];
}

export const maskText = (text: string, secrets: readonly string[]): string =>
  new Masker(valuesToMask(secrets)).whole(text);

const reversed = (text: string): string => text.split('').reverse().join('');

/**
 * For a tool's result, in which a clipped line can end or start in the middle of a value. Only for values that the
 * sandbox has anyway, since this tells whether a guess at a value's start is right.
 */
export function maskClipped(text: string, secrets: readonly string[]): string {
  const values = valuesToMask(secrets);
  const pieces = new Masker(values).whole(text).split(CLIP_MARK);
  if (pieces.length === 1) return pieces[0]!;
  const [forwards, backwards] = [new Masker(values), new Masker(values.map(reversed))];
  const masked = pieces.map((piece, at) => {
    const [followsCut, isCut] = [at > 0, at < pieces.length - 1];
    const mayBeMiddle = followsCut && isCut && piece.length >= MIN_MIDDLE_LENGTH;
    if (
      mayBeMiddle &&
      values.some((value) => value.length >= piece.length && !new Needle(piece).search(value).next().done)
    )
      return MASK;
    const rest = forwards.push(piece) + forwards.flush(isCut);
    return followsCut ? reversed(backwards.push(reversed(rest)) + backwards.flush(true)) : rest;
  });
  return masked.join(CLIP_MARK);
}
