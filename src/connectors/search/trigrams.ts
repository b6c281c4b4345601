import { isBinary, utf16Encoding } from './text.ts';

// A sketch of a file has one bit set for each run of three bytes in it, whatever the case of their ASCII letters.
// A text with a run whose bit is clear is not in the file, so a later search need not read it.

/** From 32 bytes to 16 KB. In between, one or two bits for each byte of the file. */
const SIZE_BITS = { least: 8, most: 17 };
const NO_TEXT = new Uint8Array(0);
const CASE_BIT = 0x20;

/** Non-ASCII letters have other bytes in their other case, and so do k and s: the kelvin sign and the long s. */
const CHANGES_WITH_CASE = /[^\0-\x7f]|[ks]/i;

const shiftFor = (sketch: Uint8Array): number => Math.clz32(sketch.length) - 2;
const next = (run: number, byte: number): number => ((run << 8) | byte | CASE_BIT) & 0xffffff;
const scatter = (run: number): number => Math.imul(run, 0x9e3779b1);

/** Undefined for a file that is not searched as the bytes that it has. */
export function sketchOf(content: Buffer): Uint8Array | undefined {
  if (utf16Encoding(content)) return undefined;
  if (isBinary(content)) return NO_TEXT;
  const sizeBits = Math.min(Math.max(32 - Math.clz32(content.length), SIZE_BITS.least), SIZE_BITS.most);
  const sketch = new Uint8Array(2 ** (sizeBits - 3));
  const shift = shiftFor(sketch);
  for (let at = 0, run = 0; at < content.length; at++) {
    const bit = scatter((run = next(run, content[at]!))) >>> shift;
    sketch[bit >>> 3]! |= 1 << (bit & 7);
  }
  return sketch;
}

function runsIn(text: string): number[] {
  let run = 0;
  return Array.from(Buffer.from(text), (byte) => scatter((run = next(run, byte)))).slice(2);
}

/** A test of whether a sketch's file can hold any of `literals`. */
export function sketchTest(literals: readonly string[], ignoreCase: boolean): (sketch: Uint8Array) => boolean {
  const choices = literals.map((text) => (ignoreCase ? text.split(CHANGES_WITH_CASE) : [text]).flatMap(runsIn));
  return (sketch) => sketch.length > 0 && choices.some((runs) => hasAll(sketch, runs));
}

function hasAll(sketch: Uint8Array, runs: readonly number[]): boolean {
  const shift = shiftFor(sketch);
  for (const run of runs) {
    const bit = run >>> shift;
    if ((sketch[bit >>> 3]! & (1 << (bit & 7))) === 0) return false;
  }
  return true;
}
