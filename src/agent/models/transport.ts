import type { Agent as HttpAgent, ClientRequest, IncomingMessage } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { AddressGuard } from '../../platform/address-guard.ts';
import { http } from '../../platform/node-http.ts';
import { BulkheadError } from '../../protocol/errors.ts';

/** A tenant's server could otherwise stream until our memory is full. */
const MAX_RESPONSE_BYTES = 64 * 2 ** 20;
const END_WAIT_MS = 1000;

export interface TransportOptions {
  guard: AddressGuard;
  idleTimeoutMs: number;
  proxyEnv: { HTTPS_PROXY: string | undefined; NO_PROXY: string | undefined };
}

interface Route {
  /** By protocol. */
  agents: Record<string, HttpAgent>;
  guard: AddressGuard | undefined;
  idleTimeoutMs: number;
}

/** What pi-ai gives the client of a vendor. */
export interface ClientOptions {
  apiKey: string;
  baseURL: string;
  defaultHeaders: Record<string, string | null>;
  fetch: Exchange['fetch'];
}

export class SilenceError extends Error {}

/** One request and its response. It records what happened, which the SDKs would reduce to a line of text. */
export class Exchange {
  response: IncomingMessage | undefined;
  /** Why the connection broke, or was never made. */
  failure: Error | undefined;
  readonly #route: Route;
  readonly #idle: NodeJS.Timeout;
  readonly #unread: Buffer[] = [];
  #outgoing: ClientRequest | undefined;
  #received = 0;
  #ended = false;
  #endIsDue = false;
  #closed = false;
  #wake = (): void => {};

  constructor(route: Route) {
    const ms = route.idleTimeoutMs;
    this.#route = route;
    this.#idle = setTimeout(() => this.#fail(new SilenceError(`nothing arrived for ${ms} ms`)), ms);
  }

  /** Resolves with the status. Follows no redirect. */
  async post(url: URL, headers: Record<string, string>, body: string): Promise<number> {
    const { agents, guard } = this.#route;
    try {
      const lookup = guard && (await guard.resolve(url)).lookup;
      this.#throwIfClosed();
      const options = { method: 'POST', headers, agent: agents[url.protocol], lookup };
      this.#outgoing = http.request(url, options, (response) => this.#receive(response));
      // Given a string, Node would measure it, join it to the headers and copy it again.
      this.#outgoing.on('error', (error) => this.#fail(error)).end(Buffer.from(body));
    } catch (error) {
      this.#fail(error as Error);
    }
    while (!this.response) await this.#change();
    return this.response.statusCode!;
  }

  /** The next piece of the response's body, or undefined at its end. */
  async read(): Promise<Buffer | undefined> {
    while (this.#unread.length === 0 && !this.#ended) await this.#change();
    return this.#unread.shift();
  }

  /** As `post`. Of headers with one name the last holds, and null takes it out. */
  postJson(url: string, given: Record<string, string | null | undefined>, body: unknown): Promise<number> {
    const headers: Record<string, string> = { accept: 'application/json', 'content-type': 'application/json' };
    for (const [name, value] of Object.entries(given)) {
      if (value === null) delete headers[name.toLowerCase()];
      else if (value !== undefined) headers[name.toLowerCase()] = value;
    }
    return this.post(new URL(url), headers, JSON.stringify(body));
  }

  /** The rest of the response's body. */
  async text(): Promise<string> {
    const pieces: Buffer[] = [];
    for (let piece; (piece = await this.read());) pieces.push(piece);
    return Buffer.concat(pieces).toString();
  }

  /** Does only what Google's SDK needs: a text body out, and a stream back. */
  readonly fetch = Object.assign(
    async (url: unknown, init: RequestInit = {}): Promise<Response> => {
      const headers = Object.fromEntries(new Headers(init.headers));
      const status = await this.post(new URL(url as string | URL), headers, init.body as string);
      const body = new ReadableStream({
        pull: (controller) => this.read().then((piece) => (piece ? controller.enqueue(piece) : controller.close())),
      });
      return new Response(body, { status, headers: { 'content-type': this.response!.headers['content-type'] ?? '' } });
    },
    { exchange: this as Exchange },
  );

  /** The reader has all that it wants. If the body's end follows soon, the connection serves another call. */
  expectEnd(): void {
    this.#endIsDue = true;
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#idle);
    const hangUp = () => this.response?.complete || this.#outgoing?.destroy();
    if (this.#endIsDue && !this.response!.complete) setTimeout(hangUp, END_WAIT_MS).unref();
    else hangUp();
    this.#wake();
  }

  #receive(response: IncomingMessage): void {
    this.response = response;
    response.on('error', (error) => this.#fail(error));
    response.on('end', () => {
      this.#ended = !this.#closed;
      this.#wake();
    });
    response.on('data', (piece: Buffer) => {
      if ((this.#received += piece.length) > MAX_RESPONSE_BYTES) {
        this.#fail(new BulkheadError('model_error', `The model's response is over ${MAX_RESPONSE_BYTES >> 20} MB.`));
      }
      if (this.#closed) return;
      this.#idle.refresh();
      this.#unread.push(piece);
      this.#wake();
    });
    this.#wake();
  }

  #change(): Promise<void> {
    this.#throwIfClosed();
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #throwIfClosed(): void {
    if (this.#closed) throw this.failure ?? new Error('The exchange is closed');
  }

  #fail(error: Error): void {
    if (this.#closed) return;
    this.failure = error;
    this.close();
  }
}

function createAgents(proxyEnv?: TransportOptions['proxyEnv']): Route['agents'] {
  const options = { keepAlive: true, timeout: 30_000 };
  return { 'http:': new http.Agent(options), 'https:': new HttpsAgent({ ...options, proxyEnv }) };
}

export function createTransport({ guard, idleTimeoutMs, proxyEnv }: TransportOptions): (guarded: boolean) => Exchange {
  // Apart, so that a tenant's URL gets neither the proxy nor a connection that the guard has not seen.
  const operators: Route = { agents: createAgents(proxyEnv), guard: undefined, idleTimeoutMs };
  const tenants: Route = { agents: createAgents(), guard, idleTimeoutMs };
  return (guarded) => new Exchange(guarded ? tenants : operators);
}
