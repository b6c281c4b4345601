import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Caller } from '../../auth/caller.ts';
import { BulkheadError, ERROR_STATUS } from '../../protocol/errors.ts';

export const HEARTBEAT_MS = 15_000;
/** A reader that takes nothing for this long is dropped. */
export const STALL_MS = 120_000;
const DISCARD_MS = 30_000;
const LAST_BYTES_MS = 1000;
const SLICE_BYTES = 256 * 1024;

export const EVENT_STREAM = 'text/event-stream';

const ALWAYS: OutgoingHttpHeaders = {
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'cross-origin',
};

type Pieces = AsyncIterable<string | Uint8Array>;

/** A reply that is not just a JSON value. A body in pieces sends nothing before its first, so it can still fail cleanly. */
export class Reply {
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | Uint8Array | Pieces;
  /** In place of the route's. */
  status: number | undefined;

  constructor(contentType: string, body: Reply['body'], headers: OutgoingHttpHeaders = {}) {
    this.headers = { 'content-type': contentType, ...headers };
    this.body = body;
  }

  withStatus(status: number): this {
    this.status = status;
    return this;
  }

  static json(value: unknown, headers?: OutgoingHttpHeaders): Reply {
    return new Reply('application/json', JSON.stringify(value), headers);
  }

  /** For bytes that a tenant or a model chose: a browser that is sent there runs nothing. */
  static download(contentType: string, body: Reply['body'], headers?: OutgoingHttpHeaders): Reply {
    return new Reply(contentType, body, { 'content-security-policy': 'sandbox', ...headers });
  }

  static events(body: Pieces): Reply {
    return new Reply(EVENT_STREAM, body, { 'cache-control': 'no-cache', 'x-accel-buffering': 'no' });
  }
}

export const serverEvent = (name: string, json: string): string => `event: ${name}\ndata:${json}\n\n`;

/** So that a slow reader of a large piece can be told from one that has stalled. */
export function slicesOf(piece: string | Uint8Array): (string | Uint8Array)[] {
  if (piece.length <= SLICE_BYTES) return [piece];
  const bytes = typeof piece === 'string' ? Buffer.from(piece) : piece;
  return Array.from({ length: Math.ceil(bytes.length / SLICE_BYTES) }, (_, n) =>
    bytes.subarray(n * SLICE_BYTES, (n + 1) * SLICE_BYTES),
  );
}

const callerLeft = new BulkheadError('request_closed', 'The caller closed the connection.');

/** One request and its response. It writes to Node's response directly, which spares each chunk a web stream. */
export class Exchange {
  readonly incoming: IncomingMessage;
  /** Set once its token has been accepted. */
  caller: Caller | undefined;
  readonly #outgoing: ServerResponse;
  readonly #controller = new AbortController();

  constructor(incoming: IncomingMessage, outgoing: ServerResponse) {
    this.incoming = incoming;
    this.#outgoing = outgoing;
    outgoing.once('close', () => outgoing.writableFinished || this.abort(callerLeft));
  }

  /** Fires when the caller leaves, its token is revoked or the server stops. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  abort(reason: BulkheadError): void {
    this.#controller.abort(reason);
    // Or a body that has stalled would keep its handler waiting for ever.
    const { incoming } = this;
    if (!incoming.complete) setTimeout(() => incoming.complete || incoming.destroy(), LAST_BYTES_MS).unref();
  }

  async send(usual: number, { headers, body, status = usual }: Reply): Promise<void> {
    const outgoing = this.#outgoing;
    const isWhole = typeof body === 'string' || body instanceof Uint8Array;
    const described =
      status === 204 ? {} : isWhole ? { ...headers, 'content-length': Buffer.byteLength(body) } : headers;
    if (isWhole && body.length <= SLICE_BYTES)
      return void outgoing.writeHead(status, { ...ALWAYS, ...described }).end(body);

    const begin = () => outgoing.headersSent || outgoing.writeHead(status, { ...ALWAYS, ...described });
    const beat = () => outgoing.headersSent && !outgoing.writableNeedDrain && outgoing.write(': heartbeat\n\n');
    using _heartbeat = headers['content-type'] === EVENT_STREAM ? setInterval(beat, HEARTBEAT_MS) : undefined;
    for await (const piece of isWhole ? [body] : body) {
      begin();
      for (const slice of slicesOf(piece)) {
        if (outgoing.write(slice)) continue;
        using _stall = setTimeout(() => outgoing.destroy(), STALL_MS);
        await once(outgoing, 'drain', { signal: this.signal });
      }
    }
    begin();
    outgoing.end();
  }

  /** Once a reply has begun, cutting the connection is the only way to say that it is not whole. */
  async fail(error: BulkheadError, headers: OutgoingHttpHeaders = {}): Promise<void> {
    if (this.#outgoing.headersSent) return void this.#outgoing.destroy();
    if (error.type === 'unauthorized') headers['www-authenticate'] = 'Bearer';
    if (error.type === 'upgrade_required') headers.upgrade = 'websocket';
    if (error.type === 'runtime_unavailable') headers['retry-after'] = '1';
    const retryAfterMs = error.meta?.retryAfterMs;
    if (typeof retryAfterMs === 'number') headers['retry-after'] = String(Math.ceil(retryAfterMs / 1000));
    const status = ERROR_STATUS[error.type];
    if (this.incoming.complete || this.signal.aborted) return this.send(status, Reply.json({ error }, headers));
    const json = JSON.stringify({ error });
    headers['content-length'] = Buffer.byteLength(json);
    await this.send(status, new Reply('application/json', this.#thenDiscard(json), headers));
  }

  /** Some clients read a refusal only once they have sent everything. */
  async *#thenDiscard(json: string): Pieces {
    yield json;
    using _cut = setTimeout(() => this.#outgoing.destroy(), DISCARD_MS);
    const discard = (): void => {
      while (this.incoming.read() !== null);
    };
    this.incoming.on('readable', discard);
    discard();
    if (!this.incoming.complete) await once(this.incoming, 'end', { signal: this.signal }).catch(() => {});
  }
}
