import type { ServerResponse } from 'node:http';
import { telemetry } from '../../platform/telemetry/index.ts';
import type { Exchange } from './exchange.ts';
import { wantsWebSocket } from './upgrade.ts';

/** Probes would outnumber all other traces. */
const UNTRACED = new Set(['/healthz', '/readyz']);

/** `route` is the path's pattern, if one matched. The path itself can name a file, and so stays out. */
export function traceRequest(
  exchange: Exchange,
  outgoing: ServerResponse,
  route: string | undefined,
  answer: () => Promise<void>,
): Promise<void> {
  // Each of a socket's messages starts a trace of its own.
  if (!telemetry || UNTRACED.has(route!) || wantsWebSocket(exchange.incoming)) return answer();
  // Node's parser takes only the methods on its list.
  const { method = '', headers } = exchange.incoming;
  return telemetry.span(
    {
      name: route ? `${method} ${route}` : method,
      kind: 'SERVER',
      parent: headers,
      duration: 'http.server.request.duration',
      labels: { 'http.request.method': method, 'url.scheme': 'http', ...(route && { 'http.route': route }) },
    },
    async (span) => {
      await answer();
      const status = outgoing.statusCode;
      span.setAttributes({ 'bulkhead.tenant': exchange.caller?.tenant });
      span.label({ 'http.response.status_code': status });
      if (status >= 500) span.fail(String(status));
    },
  );
}
