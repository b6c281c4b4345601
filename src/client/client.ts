import type { z } from 'zod';
import { BulkheadError, isErrorOf, type ErrorBody } from '../protocol/errors.ts';
import { API_KEY_PREFIX, MAX_EXCHANGED_MS } from '../protocol/identity.ts';
import { routes, type Operation, type Routes } from '../protocol/routes/index.ts';
import type { Route } from '../protocol/routes/route.ts';
import { KeySession } from './key-session.ts';

export interface ClientOptions {
  /** The server's address, without `/v1`. */
  url: string;
  /** A token; an API key, which is exchanged for tokens as needed; or a function that gives a token for each request. */
  token: string | (() => string | Promise<string>);
}

type QueryValue = string | number | boolean | readonly string[] | undefined;

export type Input<Definition> = { signal?: AbortSignal } & (Definition extends { params: infer Schema }
  ? { params: z.input<Schema> }
  : unknown) &
  (Definition extends { query: infer Schema }
    ? { query?: { [Name in keyof z.input<Schema>]?: QueryValue } }
    : unknown) &
  (Definition extends { bodyType: string }
    ? { body: string | Uint8Array | AsyncIterable<Uint8Array> }
    : Definition extends { body: infer Schema }
      ? { body: z.input<Schema> }
      : unknown);

export type Output<Definition> = Definition extends { reply: infer Schema } ? z.output<Schema> : undefined;

interface AnyInput {
  params?: Record<string, string>;
  query?: Record<string, QueryValue>;
  body?: unknown;
  signal?: AbortSignal;
}

export const toError = ({ type, message, details, meta }: ErrorBody): BulkheadError =>
  new BulkheadError(type, message, { details, meta });

/**
 * Calls the API by the operation ids of its OpenAPI document. A refusal is thrown as a `BulkheadError`.
 *
 * @example
 * const client = new Client({ url, token });
 * const { id } = await client.call('createWorkspace', { body: {} });
 * const { stdout } = await client.call('exec', { params: { workspace: id }, body: { command: 'ls' } });
 */
export class Client {
  readonly #options: ClientOptions;
  readonly #session: KeySession | undefined;

  constructor(options: ClientOptions) {
    this.#options = options;
    if (typeof options.token === 'string' && options.token.startsWith(API_KEY_PREFIX))
      this.#session = new KeySession(() => this.call('exchangeKey', { body: { ttlMs: MAX_EXCHANGED_MS } }));
  }

  /** The token that a request would carry now, for another library to send. */
  async getToken(): Promise<string> {
    return this.#session ? this.#session.token() : this.#given();
  }

  /** For a reply that is JSON or empty. */
  async call<Name extends Operation>(name: Name, input: Input<Routes[Name]>): Promise<Output<Routes[Name]>> {
    const text = await (await this.open(name, input)).text();
    return (text ? JSON.parse(text) : undefined) as Output<Routes[Name]>;
  }

  /** For a reply that is bytes or a stream. */
  async open<Name extends Operation>(name: Name, input: Input<Routes[Name]>): Promise<Response> {
    const send = (token: string) => this.#send(routes[name], input as AnyInput, token);
    if (!this.#session || name === 'exchangeKey') return send(await this.#given());
    const token = await this.#session.token();
    try {
      return await send(token);
    } catch (error) {
      if (!isErrorOf(error, 'unauthorized')) throw error;
      // The token can end before its time, while the key is still good.
      this.#session.forget(token);
      const isSpent = Symbol.asyncIterator in Object((input as AnyInput).body);
      if (isSpent || error.meta?.interrupted) throw error;
      return send(await this.#session.token());
    }
  }

  #given(): string | Promise<string> {
    const { token } = this.#options;
    return typeof token === 'function' ? token() : token;
  }

  async #send(route: Route, input: AnyInput, token: string): Promise<Response> {
    const { body, signal } = input;
    const url = this.#urlOf(route, input);
    const type = route.bodyType ?? (route.body && 'application/json');
    const response = await fetch(url, {
      method: route.method,
      headers: { authorization: `Bearer ${token}`, ...(type && { 'content-type': type }) },
      body: route.body ? JSON.stringify(body) : (body as RequestInit['body']),
      duplex: 'half',
      // Also keeps fetch from holding a copy of an upload, in case it has to be sent again.
      redirect: 'error',
      signal,
    }).catch((cause: unknown) => {
      signal?.throwIfAborted();
      const { message, code } = ((cause as Error).cause ?? cause) as Error & { code?: string };
      throw new BulkheadError('runtime_unavailable', `The request to ${url.origin} failed: ${message || code}`, {
        cause,
      });
    });
    if (response.ok) return response;
    const refusal = (await response.json().catch(() => undefined)) as { error?: ErrorBody } | undefined;
    if (refusal?.error?.type) throw toError(refusal.error);
    throw new BulkheadError('runtime_unavailable', `${url.origin} answered with HTTP ${response.status}.`);
  }

  #urlOf(route: Route, { params = {}, query = {} }: AnyInput): URL {
    const path = route.path.replaceAll(/\{(\w+)\}/g, (_, name: string) => {
      const value = params[name]!;
      // A URL would take these for steps along its own path.
      if (['', '.', '..'].includes(value))
        throw new BulkheadError('invalid_request', `The ${name} cannot be "${value}".`);
      return encodeURIComponent(value);
    });
    const url = new URL(this.#options.url.replace(/\/+$/, '') + path);
    for (const [name, given] of Object.entries(query)) {
      for (const value of [given ?? []].flat()) url.searchParams.append(name, String(value));
    }
    return url;
  }
}
