import { addAbortListener } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { clock } from '../../platform/clock.ts';
import { until } from '../../platform/until.ts';
import { BulkheadError, ERROR_STATUS, isErrorOf } from '../../protocol/errors.ts';
import { previewTopic, type PreviewRow } from '../../store/previews.ts';
import { toPublicError } from '../../store/storage-error.ts';
import { Exchange, Reply } from '../http/exchange.ts';
import { wantsWebSocket } from '../http/upgrade.ts';
import type { Services } from '../services.ts';
import { cookiesFor, tokensOf } from './credentials.ts';
import { forwardRequest, forwardSocket } from './forward.ts';
import type { PreviewHosts } from './hosts.ts';
import { ENTRANCE, entrancePage, errorPage } from './pages.ts';
import { linkExpired, previewNotFound, type Pass, type Previews } from './previews.ts';
import type { Upstreams } from './upstreams.ts';

export interface GatewayOptions extends Pick<Services, 'runtime' | 'tenants' | 'notices' | 'logger'> {
  hosts: PreviewHosts;
  previews: Previews;
  /** The server's requests under way. Being among them, a preview's are ended by a revocation and by the server's stop. */
  open: Map<Exchange, Promise<void>>;
}

interface Admitted {
  preview: PreviewRow;
  tokens: string[];
  expiry?: NodeJS.Timeout;
}

/** Serves every request whose host is a preview's. It shares the API's port, and none of its routes. */
export class PreviewGateway {
  readonly #options: GatewayOptions;
  /** Loaded on first use, since its HTTP client is heavy. */
  #upstreams: Upstreams | undefined;
  readonly #admitted = new Map<Exchange, Admitted>();

  constructor(options: GatewayOptions) {
    this.#options = options;
    options.notices.listen(async (isAbout) => {
      const doubted = [...this.#admitted].filter(([, { preview }]) => isAbout(previewTopic(preview)));
      for (const [exchange, { preview, tokens }] of doubted) {
        const readmitted = options.previews.admit(preview.label, tokens, (pass) => this.#hold(exchange, pass));
        await readmitted.catch((error: unknown) => exchange.abort(toPublicError(error)));
      }
    });
  }

  /** False if the request is the API's. */
  handle(incoming: IncomingMessage, outgoing: ServerResponse): boolean {
    const { hosts, open } = this.#options;
    if (!hosts.covers(incoming.headers.host)) return false;
    const exchange = new Exchange(incoming, outgoing);
    const done = this.#serve(exchange, outgoing)
      .catch((thrown: unknown) => this.#fail(exchange, outgoing, thrown))
      .catch(() => void outgoing.destroy())
      .finally(() => {
        open.delete(exchange);
        clearTimeout(this.#admitted.get(exchange)?.expiry);
        this.#admitted.delete(exchange);
      });
    open.set(exchange, done);
    return true;
  }

  close(): void {
    this.#upstreams?.close();
  }

  /** Ties a request to its link, if it needs one. */
  #hold(exchange: Exchange, { link }: Pass): void {
    const admitted = this.#admitted.get(exchange);
    if (!link || !admitted || admitted.expiry) return;
    exchange.caller = link.caller;
    admitted.expiry = setTimeout(() => exchange.abort(linkExpired()), link.expiresAt - clock.now());
  }

  async #serve(exchange: Exchange, outgoing: ServerResponse): Promise<void> {
    const { hosts, previews } = this.#options;
    const { incoming } = exchange;
    const { method, url = '', headers } = incoming;
    const label = hosts.labelOf(headers.host);
    if (!label) throw previewNotFound();
    if (!url.startsWith('/')) throw new BulkheadError('invalid_request', 'The request must name a path.');
    const isEntrance = url.split('?', 1)[0] === ENTRANCE;
    if (isEntrance && method !== 'POST') return exchange.send(200, entrancePage());

    const origin = hosts.originOf(label, headers.host!);
    const tokens = tokensOf(incoming, origin);
    const { preview, link } = await previews.admit(label, tokens, (pass) => {
      this.#admitted.set(exchange, { preview: pass.preview, tokens });
      this.#hold(exchange, pass);
    });
    if (!isEntrance) return this.#forward(exchange, outgoing, preview, origin);
    const cookies = link && tokens.length === 1 ? cookiesFor(tokens[0]!, link.expiresAt, origin) : [];
    await exchange.send(200, Reply.json({}, { 'set-cookie': cookies }));
  }

  async #forward(exchange: Exchange, outgoing: ServerResponse, preview: PreviewRow, origin: string): Promise<void> {
    const { incoming, signal } = exchange;
    const { tenant, port } = preview;
    const { runtime } = this.#options;
    const { overload, loop, streams } = runtime.limiters;
    const isSocket = wantsWebSocket(incoming);
    overload.check(tenant, false);
    await loop.wait('request', tenant);
    using _stream = isSocket ? await streams.take(tenant, signal) : undefined;
    if (!this.#upstreams) {
      const { Upstreams } = await import('./upstreams.ts');
      this.#upstreams ??= new Upstreams(runtime);
    }
    signal.throwIfAborted();

    const upstream = this.#upstreams.of(preview);
    using _use = upstream.take(isSocket ? 'socket' : 'request');
    using _closing = addAbortListener(upstream.closed, () => exchange.abort(toPublicError(upstream.closed.reason)));
    const { row } = await until(upstream.ready, signal);
    // Requests that keep coming would otherwise outlast the grant.
    await this.#options.tenants.checkProvider(tenant, row.provider);
    if (row.provider === 'local' && port === incoming.socket.localPort)
      throw new BulkheadError('forbidden', `Port ${port} is this server's own.`);
    const ends = { origin, port, isPublic: preview.is_public === 1 };
    const forward = isSocket ? forwardSocket : forwardRequest;
    await forward({ incoming, outgoing, sandbox: upstream.pool, ends, signal });
  }

  #fail(exchange: Exchange, outgoing: ServerResponse, thrown: unknown): Promise<void> {
    const cause = toPublicError(exchange.signal.aborted ? exchange.signal.reason : thrown);
    const error = isErrorOf(cause, 'workspace_not_found') ? previewNotFound() : cause;
    const tenant = this.#admitted.get(exchange)?.preview.tenant;
    // Not the address, which is all that keeps a public preview from strangers.
    if (error.cause) this.#options.logger.error({ err: error.cause, tenant, route: 'preview' }, error.message);
    const { method, headers } = exchange.incoming;
    const wantsPage = method === 'GET' && headers.accept?.includes('text/html') && !outgoing.headersSent;
    return wantsPage ? exchange.send(ERROR_STATUS[error.type], errorPage(error)) : exchange.fail(error);
  }
}
