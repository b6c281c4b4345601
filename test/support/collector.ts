import { afterAll, beforeAll } from 'vitest';
import { startWebServer, type WebServer } from './web-server.ts';

const valueOf = (value) => {
  if (value.arrayValue) return value.arrayValue.values.map(valueOf);
  return 'intValue' in value ? Number(value.intValue) : Object.values(value)[0];
};
const toObject = (pairs = []) => Object.fromEntries(pairs.map(({ key, value }) => [key, valueOf(value)]));

/** Takes OTLP over HTTP on loopback, and reads what comes as JSON. */
export class Collector {
  site!: WebServer;

  get env() {
    return {
      OTEL_EXPORTER_OTLP_ENDPOINT: `${this.site.url}/echo/200`,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_BSP_SCHEDULE_DELAY: '50',
    };
  }

  /** All that has been received. */
  get text() {
    return this.site.seen.map(({ body }) => body.toString()).join('\n');
  }

  bodies(signal: 'traces' | 'metrics') {
    const posts = this.site.seen.filter(({ path }) => path.endsWith(`/v1/${signal}`));
    const readable = posts.filter(({ headers, body }) => headers['content-type'] === 'application/json' && body.length);
    return readable.map(({ body }) => JSON.parse(body.toString()));
  }

  /** In the order in which they began. */
  spans(traceId?: string) {
    const all = this.bodies('traces')
      .flatMap(({ resourceSpans }) => resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans.flatMap(({ scope, spans }) =>
          spans.map((span) => ({
            ...span,
            scope: scope.name,
            attributes: toObject(span.attributes),
            resource: toObject(resource.attributes),
          })),
        ),
      );
    return all
      .filter((span) => traceId === undefined || span.traceId === traceId)
      .sort((a, b) => Number(BigInt(a.startTimeUnixNano) - BigInt(b.startTimeUnixNano)));
  }

  /** Each span as the names on the way down to it, sorted. Clocks are too coarse to order siblings by. */
  paths(traceId: string): string[] {
    const spans = new Map(this.spans(traceId).map((span) => [span.spanId, span]));
    const pathOf = ({ name, parentSpanId }) =>
      spans.has(parentSpanId) ? `${pathOf(spans.get(parentSpanId))} > ${name}` : name;
    return [...spans.values()].map(pathOf).sort((a, b) => (a < b ? -1 : 1));
  }
}

export function useCollector() {
  const collector = new Collector();
  beforeAll(async () => void (collector.site = await startWebServer()));
  afterAll(() => collector.site.close());
  return collector;
}
