import { randomUUID } from 'node:crypto';
import { until } from '../../platform/until.ts';
import { confirm } from './control.ts';
import type { Channel, Target } from './driver.ts';
import { failedAs, ProviderError } from './failures.ts';
import type { Lease } from './leases.ts';
import type { Image, Session } from './session.ts';
import { type Call, type Timing, type Vendor } from './vendor.ts';
import { INLINE_INPUT_BYTES, type Input, type Setting } from './wire.ts';

export type Content = Uint8Array | AsyncIterable<Uint8Array>;

export interface LinkOptions {
  target: Target;
  image: Image;
  timing: Timing;
  vendor(): Lease<Vendor>;
  /** Opens one, and so wakes the sandbox, unless `isOpen`. */
  session(): Lease<Session>;
  isOpen(): boolean;
}

export interface LinkCall extends Call {
  /** False to fail as `asleep` instead. */
  wakes?: boolean;
}

/** Uploads go in parts, which bounds their memory and lets each be repeated. */
const PART_BYTES = 8 * 1024 * 1024;

/** Reaches one sandbox, whether or not the vendor has put it to sleep since the last call. */
export class Link {
  readonly #options: LinkOptions;
  readonly image: Image;
  readonly timing: Timing;

  constructor(options: LinkOptions) {
    this.#options = options;
    ({ image: this.image, timing: this.timing } = options);
  }

  /** What a wrapper needs to run a program in this sandbox. */
  setting(input?: Input): Setting {
    return { input, folders: [this.image.root, this.image.spool] };
  }

  newSpoolPath(): string {
    return `${this.image.spool}/${randomUUID()}`;
  }

  async call<Result>(
    work: (channel: Channel, signal: AbortSignal) => Promise<Result>,
    call: LinkCall,
  ): Promise<Result> {
    using account = this.#options.vendor();
    const vendor = await account.value;
    const isAwake = async (): Promise<boolean> => (await confirm(vendor, this.#options.target, call.signal)).awake;
    for (let reopened = false; ; reopened = true) {
      if (call.wakes === false && !this.#options.isOpen() && !(await isAwake())) {
        throw new ProviderError(vendor.name, 'asleep');
      }
      using session = this.#options.session();
      const { channel } = await until(session.value, call.signal);
      try {
        return await vendor.call((signal) => work(channel, signal), call);
      } catch (error) {
        // A channel's own token can run out, and another server may have suspended and woken the sandbox.
        if (!failedAs(error, 'gone', 'asleep', 'transient', 'auth', 'unknown')) throw error;
        session.drop();
        const failure = (await isAwake()) ? error : new ProviderError(vendor.name, 'asleep');
        const neverArrived = failedAs(failure, 'gone', 'asleep', 'auth');
        if (reopened || !neverArrived || call.repeats?.(failure.kind) === false) throw failure;
      }
    }
  }

  /** Readies a program's input. `discard` is given the parts that were uploaded in vain. */
  async stage(content: Content, discard: (parts: string[]) => Promise<void>, signal?: AbortSignal): Promise<Input> {
    const parts: string[] = [];
    let size = 0;
    try {
      for await (const bytes of inParts(content)) {
        if (size === 0 && bytes.length <= INLINE_INPUT_BYTES) return { bytes };
        const path = this.newSpoolPath();
        parts.push(path);
        size += bytes.length;
        const call = { ms: this.timing.workMs, signal };
        await this.call((channel, signal) => channel.upload(path, ReadableStream.from([bytes]), signal), call);
      }
    } catch (error) {
      if (parts.length > 0) void discard(parts);
      throw error;
    }
    return parts.length > 0 ? { parts, size } : { bytes: new Uint8Array() };
  }

  async *download(path: string, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const done = new AbortController();
    using account = this.#options.vendor();
    using cleanUp = new DisposableStack();
    cleanUp.defer(() => done.abort());
    const call = { ms: this.timing.quickMs, signal };
    const start = await this.call(async (channel) => {
      const pieces = channel.download(path, done.signal)[Symbol.asyncIterator]();
      return { pieces, first: await pieces.next() };
    }, call);
    cleanUp.use(this.#options.session());
    cleanUp.defer(() => void start.pieces.return?.().catch(() => {}));
    const vendor = await account.value;
    for (let next = start.first; !next.done;) {
      yield next.value;
      next = await vendor.call(() => start.pieces.next(), { ...call, repeats: () => false });
    }
  }
}

/** Each part but the last is full. */
async function* inParts(content: Content): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let room = PART_BYTES;
  for await (let piece of content instanceof Uint8Array ? [content] : content) {
    while (piece.length > 0) {
      // A copy, since the source may reuse its buffer.
      const taken = Buffer.from(piece.subarray(0, room));
      held.push(taken);
      piece = piece.subarray(taken.length);
      if ((room -= taken.length) > 0) continue;
      const part = Buffer.concat(held);
      [held, room] = [[], PART_BYTES];
      yield part;
    }
  }
  if (held.length > 0) yield Buffer.concat(held);
}
