import type { IncomingMessage, ServerResponse } from 'node:http';
import { BulkheadError } from '../../protocol/errors.ts';

const PREFLIGHT_SECONDS = '7200';

/** What a page may read besides the few that it always can. `@flue/sdk` cannot follow a stream without the first two. */
const EXPOSED = 'stream-next-offset, stream-up-to-date, location, retry-after, www-authenticate, content-disposition';

function parseOrigin(entry: string): string {
  const url = URL.parse(entry);
  if (entry === '*') return entry;
  // `URL` gives no origin for an app's own scheme, such as `tauri://localhost`.
  if (url?.host && /^[^/]+\/\/[^/?#@*]+\/?$/.test(entry)) return `${url.protocol}//${url.host}`.toLowerCase();
  throw new BulkheadError('invalid_request', `"${entry}" in BULKHEAD_CORS_ORIGINS is not an origin.`, {
    details: 'Write it as a browser sends it, with a scheme and no path: https://app.example.com.',
  });
}

/** Which web pages may call this server. Tokens are never cookies, so credentials are never allowed. */
export class Cors {
  readonly #origins: Set<string>;

  constructor(origins: readonly string[]) {
    this.#origins = new Set(origins.map(parseOrigin));
  }

  /** Sets the headers of whatever reply follows, errors and streams too. True if it was a preflight, now answered. */
  handle({ method, headers }: IncomingMessage, outgoing: ServerResponse): boolean {
    if (this.#origins.size === 0) return false;
    outgoing.setHeader('vary', 'origin');
    const { origin, 'access-control-request-method': wanted } = headers;
    if (origin === undefined || !this.#lists(origin)) return false;
    outgoing.setHeader('access-control-allow-origin', origin);
    if (method !== 'OPTIONS' || wanted === undefined) {
      outgoing.setHeader('access-control-expose-headers', EXPOSED);
      return false;
    }
    outgoing.writeHead(204, {
      'access-control-allow-methods': 'GET, HEAD, POST, PUT, PATCH, DELETE',
      // Whichever it names, since tracing libraries add their own and `*` would not cover Authorization.
      'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
      'access-control-max-age': PREFLIGHT_SECONDS,
      vary: 'origin, access-control-request-headers',
    });
    outgoing.end();
    return true;
  }

  /**
   * For a handshake without a ticket. Browsers apply no CORS to a WebSocket, and a proxy may have turned the user's
   * cookie into a token. Other clients send no origin, or the server's own.
   */
  checkHandshake({ headers: { origin, host } }: IncomingMessage): void {
    if (origin === undefined || this.#lists(origin) || URL.parse(origin)?.host === host?.toLowerCase()) return;
    throw new BulkheadError('forbidden', 'Pages of this origin may open a WebSocket only with a ticket.', {
      details: 'The operator can list it in BULKHEAD_CORS_ORIGINS.',
    });
  }

  #lists(origin: string): boolean {
    return this.#origins.has(origin) || this.#origins.has('*');
  }
}
