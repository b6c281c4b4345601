import { Pacer } from '../../../platform/pacer.ts';
import { until } from '../../../platform/until.ts';
import { PIECE_BYTES } from './streams.ts';

/** Takes counted bytes from a stream that is cut anywhere. An abort also ends a wait for a stalled source. */
export class ByteReader {
  readonly #source: AsyncIterator<Uint8Array>;
  readonly #signal: AbortSignal;
  readonly #pacer: Pacer;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Uint8Array>, signal: AbortSignal) {
    this.#source = source[Symbol.asyncIterator]();
    this.#signal = signal;
    this.#pacer = new Pacer(signal);
  }

  /** Whatever comes next, up to `maxBytes`. Empty only at the end. */
  async some(maxBytes = PIECE_BYTES): Promise<Buffer> {
    do {
      if (this.#pacer.due) await this.#pacer.pause();
    } while (this.#held.length === 0 && (await this.#refill()));
    const piece = this.#held.subarray(0, Math.min(maxBytes, PIECE_BYTES));
    this.#held = this.#held.subarray(piece.length);
    return piece;
  }

  /** Shorter than `length` only at the end. */
  async read(length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const piece = await this.some(length - filled);
      if (piece.length === 0) break;
      filled += piece.copy(bytes, filled);
    }
    return bytes.subarray(0, filled);
  }

  async *rest(): AsyncGenerator<Buffer> {
    for (let piece = await this.some(); piece.length > 0; piece = await this.some()) yield piece;
  }

  /** Does not wait, since a stalled source would never answer. */
  close(): void {
    this.#source.return?.().catch(() => {});
  }

  async #refill(): Promise<boolean> {
    this.#signal.throwIfAborted();
    const { done, value } = await until(this.#source.next(), this.#signal);
    if (!done) this.#held = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return !done;
  }
}
