import { addAbortListener } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { PassThrough, Readable } from 'node:stream';
import type { HonoRequest } from 'hono';
import type { Agent } from '../agent/hooks/types.ts';
import { conversationHandlers } from '../control-plane/handlers/conversations.ts';
import { Exchange, Reply } from '../control-plane/http/exchange.ts';
import { readJson, readParams, readQuery } from '../control-plane/http/input.ts';
import { detached } from '../control-plane/in-process.ts';
import type { Services } from '../control-plane/services.ts';
import { validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { conversationRoutes } from '../protocol/routes/conversations.ts';
import type { Route } from '../protocol/routes/route.ts';
import { toPublicError } from '../store/storage-error.ts';
import { locate } from './locate.ts';

interface Target {
  agent: Agent | string;
  tenant: string | undefined;
  /** Those of the request's path. */
  operations: readonly (keyof typeof conversationRoutes)[];
}

/** As much of Node's response as an `Exchange` writes to, read as a web response. */
class WebResponse extends PassThrough {
  readonly ready = Promise.withResolvers<Response>();
  headersSent = false;

  constructor() {
    super();
    // The caller left before there was anything to say.
    this.once('close', () => this.ready.resolve(new Response(null, { status: 499 })));
  }

  writeHead(status: number, headers: OutgoingHttpHeaders): this {
    this.headersSent = true;
    const pieces = this[Symbol.asyncIterator]() as AsyncIterator<Uint8Array, undefined>;
    const body = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const { value } = await pieces.next();
        if (value) controller.enqueue(value);
        else controller.close();
      },
      cancel: () => void this.destroy(),
    });
    this.ready.resolve(new Response(body, { status, headers: headers as Record<string, string> }));
    return this;
  }
}

async function handle({ agent, tenant: named, operations }: Target, request: HonoRequest, exchange: Exchange) {
  const { incoming, signal } = exchange;
  const operation = operations.find((name) => conversationRoutes[name].method === request.raw.method);
  if (!operation) {
    const allow = operations.map((name) => conversationRoutes[name].method).join(', ');
    return exchange.fail(new BulkheadError('method_not_allowed', `This path takes only ${allow}.`), { allow });
  }
  const route: Route = conversationRoutes[operation];
  const { host, tenant, name } = locate(agent, 'agent', named);
  using _stopping = addAbortListener(host.closed, () => exchange.abort(host.closed.reason as BulkheadError));
  try {
    const params = { ...(readParams(route.params!.omit({ name: true }), request) as object), name };
    const query = route.query && readQuery(route.query, request.url);
    const body = route.body && validate(route.body, await readJson(incoming, route), 'body');
    if ((body as { sandbox?: unknown } | undefined)?.sandbox)
      throw new BulkheadError('forbidden', "A message cannot choose its sandbox here: that is for the agent's code.");
    const caller = { tenant, scopes: [route.access], expiresAt: Infinity };
    const call = { caller, tenant, params, query, body, url: request.url, headers: incoming.headers, signal };
    const answer: unknown = await conversationHandlers({ runtime: host.runtime } as Services)[operation](call as never);
    await exchange.send(route.status, answer instanceof Reply ? answer : Reply.json(answer));
  } catch (thrown) {
    const error = toPublicError(signal.aborted ? signal.reason : thrown);
    if (error.cause) host.logger.error({ err: error.cause, tenant, path: request.path }, error.message);
    throw error;
  }
}

/** Answers a web request with the server's own handlers and checks. */
export function serveRequest(target: Target, request: HonoRequest): Promise<Response> {
  const { raw } = request;
  async function* pieces(): AsyncGenerator<Uint8Array> {
    // Middleware that has read the body leaves it with Hono.
    yield* raw.bodyUsed ? [Buffer.from(await request.arrayBuffer())] : (raw.body ?? []);
  }
  const incoming = Object.assign(Readable.from(pieces()), { headers: Object.fromEntries(raw.headers) });
  const outgoing = new WebResponse();
  const exchange = new Exchange(incoming as IncomingMessage, outgoing as unknown as ServerResponse);
  const listening = addAbortListener(raw.signal, () => outgoing.destroy());
  void detached(handle, target, request, exchange)
    .catch((error: unknown) => exchange.fail(toPublicError(error)))
    .catch(() => outgoing.destroy())
    .finally(() => listening[Symbol.dispose]());
  return outgoing.ready.promise;
}
