import type { IncomingMessage } from 'node:http';
import type { HonoRequest } from 'hono';
import { z } from 'zod';
import { validate } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { DEFAULT_MAX_BODY_BYTES, type Route } from '../../protocol/routes/route.ts';
import { checkJsonShape } from './json-shape.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export function readParams(schema: z.ZodObject, request: HonoRequest): unknown {
  try {
    // Hono would take a broken escape as it stands, which gives one name two spellings.
    decodeURIComponent(request.url.split('?')[0]!);
  } catch {
    throw new BulkheadError('invalid_request', 'The path is not valid percent-encoded UTF-8. Write "%" as "%25".');
  }
  return validate(schema, request.param(), 'path');
}

export function readQuery(schema: z.ZodObject, url: string): unknown {
  const query: Record<string, string | string[]> = {};
  const search = new URLSearchParams(url.slice(url.indexOf('?') + 1 || url.length));
  for (const [name, field] of Object.entries(schema.shape)) {
    const values = search.getAll(name);
    if (field instanceof z.ZodDefault && field.unwrap() instanceof z.ZodArray) query[name] = values;
    else if (values.length > 1) throw new BulkheadError('invalid_request', `The query has ${name} more than once.`);
    else if (values[0] !== undefined) query[name] = values[0];
  }
  return validate(schema, query, 'query');
}

export const tooLarge = (maxBytes: number): BulkheadError =>
  new BulkheadError('too_large', `The body can be at most ${maxBytes / 1024 ** 2} MB.`);

/** A body that says it is too large is refused before any of it is read. */
function readBytes(incoming: IncomingMessage, { maxBodyBytes = DEFAULT_MAX_BODY_BYTES }: Route): AsyncIterable<Buffer> {
  if (Number(incoming.headers['content-length']) > maxBodyBytes) throw tooLarge(maxBodyBytes);
  return (async function* () {
    let bytes = 0;
    // Destroying the request would take the refusal's connection with it.
    for await (const piece of incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if ((bytes += piece.length) > maxBodyBytes) throw tooLarge(maxBodyBytes);
      yield piece;
    }
  })();
}

const readWhole = async (incoming: IncomingMessage, route: Route): Promise<Buffer> =>
  Buffer.concat(await Array.fromAsync(readBytes(incoming, route)));

/** The body as the route's handler takes it. */
export async function readBody(incoming: IncomingMessage, route: Route): Promise<unknown> {
  if (!route.bodyType) return route.body && validate(route.body, await readJson(incoming, route), 'body');
  return route.access === 'signed' ? readWhole(incoming, route) : readBytes(incoming, route);
}

/** No body at all reads as `{}`. */
export async function readJson(incoming: IncomingMessage, route: Route): Promise<unknown> {
  const bytes = await readWhole(incoming, route);
  if (bytes.length === 0) return {};
  if (!/^application\/json\s*(;|$)/i.test(incoming.headers['content-type'] ?? '')) {
    throw new BulkheadError(
      'unsupported_media_type',
      'The body must be JSON, sent with "Content-Type: application/json".',
    );
  }
  return parseJson(bytes);
}

export function parseJson(bytes: Uint8Array): unknown {
  try {
    const text = utf8.decode(bytes);
    checkJsonShape(text);
    return JSON.parse(text);
  } catch (error) {
    if (error instanceof BulkheadError) throw error;
    // The parser's own words can quote the body, and so a secret.
    const place = /at position \d+.*/.exec((error as Error).message)?.[0];
    const fault = error instanceof SyntaxError ? 'is not valid JSON' : 'is not UTF-8';
    throw new BulkheadError('invalid_json', `The body ${fault}${place ? ` ${place}` : ''}.`);
  }
}
