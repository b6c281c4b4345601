import type { Readable } from 'node:stream';
import { request, type Dispatcher } from 'undici';
import { z } from 'zod';
import { ByteReader } from '../../store/trees/archive/byte-reader.ts';
import { diskFull } from '../file-errors.ts';
import { whileFed } from '../remote/dial.ts';
import { DriverError, type Channel, type Conversation, type Program } from '../remote/driver.ts';
import { multipart } from '../remote/multipart.ts';
import { shellWords } from '../shell-words.ts';

/** How to reach the daemon in one sandbox. */
export interface Daemon {
  url: string;
  headers: Record<string, string>;
  /** For a daemon too old to know the template's user. */
  user?: string;
}

const HEADER_BYTES = 5;
const END_OF_STREAM = 2;
/** The daemon sends output in pieces of 32 KiB. */
const MAX_MESSAGE_BYTES = 256 * 1024;
const MAX_COMPLAINT_BYTES = 2000;
const PING_SECONDS = 50;

const Message = z.object({
  event: z
    .object({
      start: z.object({ pid: z.number() }).optional(),
      data: z.object({ stdout: z.string().optional() }).optional(),
    })
    .optional(),
  error: z.object({ code: z.string(), message: z.string().optional() }).optional(),
});

/**
 * Makes the requests that the SDK would. The daemon answers them, and a sandbox's user has sudo and can replace it.
 * The SDK would follow its redirects into our own network, and hold a reply of any size.
 */
export class E2bChannel implements Channel {
  readonly #daemon: Daemon;
  readonly #dispatcher: Dispatcher;

  constructor(daemon: Daemon, dispatcher: Dispatcher) {
    this.#daemon = daemon;
    this.#dispatcher = dispatcher;
  }

  run(program: Program, signal: AbortSignal): Promise<void> {
    return this.#start(program, signal);
  }

  converse({ input, ...program }: Conversation, signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'application/json', 'connect-protocol-version': '1' };
    const feed = async (pid: number): Promise<void> => {
      for await (const bytes of input) {
        const message = JSON.stringify({ process: { pid }, input: { stdin: Buffer.from(bytes).toString('base64') } });
        await startOf(await this.#send('/process.Process/SendInput', signal, headers, Buffer.from(message)), signal);
      }
    };
    const started = Promise.withResolvers<number>();
    const listening = this.#start({ ...program, env: {}, live: false }, signal, started.resolve);
    return whileFed(listening, started.promise.then(feed));
  }

  /** With `onStart`, the program's stdin stays open. */
  async #start(
    { argv, env, live, onOutput }: Program,
    signal: AbortSignal,
    onStart?: (pid: number) => void,
  ): Promise<void> {
    const { user } = this.#daemon;
    // A command needs the template's profile. A read or a stop should neither wait for it nor fail if it is broken.
    const [cmd, ...args] = live ? ['/bin/bash', '-l', '-c', `exec ${shellWords(argv)}`] : argv;
    const process = { cmd, args, envs: env };
    const headers = {
      'content-type': 'application/connect+json',
      'connect-protocol-version': '1',
      'keepalive-ping-interval': String(PING_SECONDS),
      ...(user && { authorization: `Basic ${btoa(`${user}:`)}` }),
    };
    const reply = await this.#send('/process.Process/Start', signal, headers, framed({ process, stdin: !!onStart }));
    let started = false;
    for await (const { event, error } of messagesIn(reply, signal)) {
      if (error) {
        // Once it has started, any kind but this would say that the program did not run.
        const kind = !started && error.code === 'invalid_argument' ? 'refused' : 'transient';
        throw new DriverError(kind, error.message ?? error.code);
      }
      if (event?.start && !started) onStart?.(event.start.pid);
      started = true;
      if (event?.data?.stdout) onOutput(Buffer.from(event.data.stdout, 'base64').toString('latin1'));
    }
  }

  /** As a form, since a daemon before 0.5.7 takes no other upload. */
  async upload(path: string, content: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void> {
    const { type, body } = multipart({}, 'file', content);
    await startOf(await this.#send(this.#fileUrl(path), signal, { 'content-type': type }, body), signal);
  }

  async *download(path: string, signal: AbortSignal): AsyncIterable<Uint8Array> {
    yield* (await this.#send(this.#fileUrl(path), signal)) as AsyncIterable<Uint8Array>;
  }

  #fileUrl(path: string): string {
    const { user } = this.#daemon;
    return `/files?${new URLSearchParams({ path, ...(user && { username: user }) }).toString()}`;
  }

  async #send(path: string, signal: AbortSignal, own = {}, body?: Buffer | Readable): Promise<Readable> {
    const { url, headers } = this.#daemon;
    const options = { method: body ? 'POST' : 'GET', headers: { ...headers, ...own }, body, signal };
    const reply = await request(url + path, { ...options, dispatcher: this.#dispatcher });
    if (reply.statusCode === 200) return reply.body;
    throw failureOf(reply.statusCode, await startOf(reply.body, signal));
  }
}

function failureOf(status: number, said: string): Error {
  const message = `${status}: ${said}`;
  if (status === 401) return new DriverError('auth', message);
  if (status === 429) return new DriverError('rate_limit', message);
  if (status === 507) return diskFull('the upload');
  // From E2B's proxy: "The sandbox was not found".
  if (status === 502 && said.includes('was not found')) return new DriverError('asleep', message);
  return status >= 500 ? new DriverError('transient', message) : new Error(message);
}

async function startOf(body: Readable, signal: AbortSignal): Promise<string> {
  const reader = new ByteReader(body, signal);
  return (await reader.read(MAX_COMPLAINT_BYTES).finally(() => reader.close())).toString();
}

/** A message of a Connect stream: a byte of flags, four of length, and JSON. */
function framed(message: object): Buffer {
  const bytes = Buffer.from(' '.repeat(HEADER_BYTES) + JSON.stringify(message)).fill(0, 0, HEADER_BYTES);
  bytes.writeUInt32BE(bytes.length - HEADER_BYTES, 1);
  return bytes;
}

async function* messagesIn(body: Readable, signal: AbortSignal): AsyncGenerator<z.infer<typeof Message>> {
  const reader = new ByteReader(body, signal);
  async function take(length: number): Promise<Buffer> {
    if (length > MAX_MESSAGE_BYTES) throw new Error('The sandbox sent too large a message.');
    const bytes = await reader.read(length);
    if (bytes.length < length) throw new DriverError('transient', 'The output was cut off.');
    return bytes;
  }
  try {
    for (let flags = 0; !(flags & END_OF_STREAM);) {
      const header = await take(HEADER_BYTES);
      flags = header[0]!;
      yield Message.parse(JSON.parse((await take(header.readUInt32BE(1))).toString()));
    }
    // To its end, so that the connection can be used again.
    await reader.some();
  } finally {
    reader.close();
  }
}
