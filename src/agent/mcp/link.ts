import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { request, type Dispatcher } from 'undici';
import type { AddressGuard } from '../../platform/address-guard.ts';
import { until } from '../../platform/until.ts';
import { VERSION } from '../../platform/version.ts';
import type { Credentials } from './credentials.ts';
import { Fault, networkFault } from './fault.ts';
import { MessageReader, type Message } from './messages.ts';

const MAX_ERROR_BYTES = 8192;
/** How often a server may ask something of us before it replies. */
const MAX_QUESTIONS = 200;
const NOTICE_TIMEOUT_MS = 30_000;

interface Outgoing {
  url: string | URL;
  method: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

interface Sent extends Message {
  params?: { requestId?: unknown };
}

const succeeded = ({ statusCode }: Dispatcher.ResponseData): boolean => statusCode < 300;
const discard = ({ body }: Dispatcher.ResponseData): void => void body.on('error', () => {}).destroy();

/**
 * The `fetch` of one session's transport. The SDK would read streams without end, answer any number of requests and
 * keep a stream open after an abort. So streams are read here, and it gets only each request's reply, as JSON.
 */
export class Link {
  readonly #credentials: Credentials;
  readonly #guard: AddressGuard | undefined;
  readonly #requests = new Map<unknown, AbortController>();
  readonly #notices = new Set<Promise<unknown>>();

  constructor(credentials: Credentials, guard: AddressGuard | undefined) {
    this.#credentials = credentials;
    this.#guard = guard;
  }

  readonly fetch = async (url: string | URL, init: RequestInit = {}): Promise<Response> => {
    // The standing stream carries nothing that we use.
    if (init.method === 'GET') return new Response(null, { status: 405 });
    const body = init.body as string | undefined;
    const { id, method, params } = JSON.parse(body ?? '{}') as Sent;
    const outgoing = (signal: AbortSignal): Outgoing => ({
      url,
      method: init.method!,
      headers: Object.fromEntries(new Headers(init.headers)),
      body,
      signal: AbortSignal.any([init.signal!, signal]),
    });
    if (id === undefined) {
      if (method === 'notifications/cancelled') this.#requests.get(params?.requestId)?.abort();
      const notice = this.#exchange(outgoing(AbortSignal.timeout(NOTICE_TIMEOUT_MS)), {});
      this.#notices.add(notice);
      return notice.finally(() => this.#notices.delete(notice));
    }
    const cancellation = new AbortController();
    this.#requests.set(id, cancellation);
    return this.#exchange(outgoing(cancellation.signal), { id, method }).finally(() => this.#requests.delete(id));
  };

  /** Resolves once the cancellations so far have reached the server, or failed to. */
  async flushed(): Promise<void> {
    await setImmediate();
    await Promise.allSettled(this.#notices);
  }

  async #exchange(outgoing: Outgoing, { id, method }: Sent): Promise<Response> {
    const response = await this.#send(outgoing);
    try {
      if (!succeeded(response)) return await refusal(response, outgoing, method === 'server/discover');
      if (id === undefined) return new Response(null, { status: 202 });
      const session = response.headers['mcp-session-id'];
      const headers: Record<string, string> = typeof session === 'string' ? { 'mcp-session-id': session } : {};
      const reply = await this.#reply(response, id, { ...outgoing, headers: { ...headers, ...outgoing.headers } });
      return Response.json(reply, { headers });
    } catch (error) {
      throw networkFault(error);
    } finally {
      discard(response);
    }
  }

  /** The only request that is ever sent twice is one that was turned away with a 401. */
  async #send(outgoing: Outgoing, mayRenew = this.#credentials.changes): Promise<Dispatcher.ResponseData> {
    const { url, method, body, signal } = outgoing;
    const own = await until(this.#credentials.headers(), signal);
    const headers = { 'user-agent': `bulkhead/${VERSION}`, ...own, ...outgoing.headers };
    const dispatcher = await this.#guard?.dispatcher();
    const options = { method, headers, body, signal, dispatcher, headersTimeout: 0, bodyTimeout: 0 };
    const response = await request(url, options).catch((error: unknown) => Promise.reject(networkFault(error)));
    if (response.statusCode !== 401 && response.statusCode !== 403) return response;
    discard(response);
    if (response.statusCode === 401 && mayRenew) return this.#send(outgoing, false);
    throw new Fault(`refused access (HTTP ${response.statusCode}). Check the token and its rights`, 'refused');
  }

  async #reply(first: Dispatcher.ResponseData, id: unknown, outgoing: Outgoing): Promise<Message> {
    const reader = new MessageReader();
    let questions = 0;
    for (let response = first; ; response = await this.#resume(reader, outgoing)) {
      try {
        for await (const message of reader.read(response)) {
          if (message.method === undefined) {
            if (message.id === id || (message.error && message.id === null)) return { ...message, id };
          } else if (message.id !== undefined) {
            if (++questions > MAX_QUESTIONS) throw new Fault(`made over ${MAX_QUESTIONS} requests of its own`);
            await this.#answer(message, outgoing);
          }
        }
      } catch (error) {
        if (error instanceof Fault || reader.lastEventId === undefined) throw error;
      } finally {
        discard(response);
      }
    }
  }

  /** Asks for the rest of a stream, which does not repeat the request. */
  async #resume({ lastEventId, retryMs }: MessageReader, outgoing: Outgoing): Promise<Dispatcher.ResponseData> {
    if (lastEventId !== undefined) {
      await sleep(Math.min(Math.max(retryMs, 100), 60_000), undefined, { signal: outgoing.signal });
      const headers = { ...outgoing.headers, 'last-event-id': lastEventId };
      const response = await this.#send({ ...outgoing, method: 'GET', headers, body: undefined }).catch(() => {});
      if (response && succeeded(response)) return response;
      if (response) discard(response);
    }
    throw new Fault('ended its response without an answer');
  }

  /** A server may wait for this before it goes on. We offer it nothing but pings. */
  async #answer({ id, method }: Message, outgoing: Outgoing): Promise<void> {
    const outcome = method === 'ping' ? { result: {} } : { error: { code: -32601, message: 'Method not found' } };
    await this.#send({ ...outgoing, body: JSON.stringify({ jsonrpc: '2.0', id, ...outcome }) }).then(discard, () => {});
  }
}

/** The SDK reads an error's body to agree on a version, and follows a redirect only if it stays with the host. */
async function refusal(response: Dispatcher.ResponseData, { headers }: Outgoing, isProbe: boolean): Promise<Response> {
  let body = Buffer.alloc(0);
  for await (const piece of response.body) {
    if ((body = Buffer.concat([body, piece as Buffer])).length > MAX_ERROR_BYTES) break;
  }
  const text = body.toString('utf8', 0, MAX_ERROR_BYTES);
  const { statusCode } = response;
  // The protocol says 404, but many servers answer 400 "No valid session ID provided" or "Server not initialized".
  if (headers['mcp-session-id'] && (statusCode === 404 || (statusCode === 400 && /session|initialized/i.test(text)))) {
    throw new Fault('has lost its session, and any state in it', 'lost');
  }
  // Some servers of the older protocol fail on the probe for the newer one. A 400 makes the SDK try the older.
  const status = isProbe && statusCode >= 500 ? 400 : statusCode;
  const location = response.headers.location;
  return new Response(text || null, { status, headers: typeof location === 'string' ? { location } : {} });
}
