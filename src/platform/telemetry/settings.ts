import { BulkheadError } from '../../protocol/errors.ts';

export type Settings = Record<string, string | undefined>;

const EXPORTERS = { TRACES: ['otlp', 'zipkin', 'console', 'none'], METRICS: ['otlp', 'prometheus', 'console', 'none'] };

const invalid = (name: string, rule: string) => new BulkheadError('invalid_request', `${name} must ${rule}.`);

/** Where the SDK meets a value that it cannot use, it sends to localhost instead. So those are refused here. */
function exportersFor(signal: keyof typeof EXPORTERS, given: Settings): string[] {
  const nameOf = (setting: string) =>
    [`OTEL_EXPORTER_OTLP_${signal}_${setting}`, `OTEL_EXPORTER_OTLP_${setting}`].find((name) => given[name]);
  const [endpoint, protocol, choice] = [nameOf('ENDPOINT'), nameOf('PROTOCOL'), `OTEL_${signal}_EXPORTER`];
  const chosen = given[choice]?.toLowerCase().split(/\s*,\s*/) ?? [endpoint ? 'otlp' : 'none'];
  if (!chosen.every((name) => EXPORTERS[signal].includes(name)))
    throw invalid(choice, `be one or more of ${EXPORTERS[signal].join(', ')}`);
  if (chosen.includes('none')) return [];
  const isGrpc = protocol && given[protocol] === 'grpc';
  if (endpoint && !isGrpc && !/^https?:$/.test(URL.parse(given[endpoint]!)?.protocol ?? ''))
    throw invalid(endpoint, 'be a URL that starts with http:// or https://');
  return chosen;
}

/**
 * The variables to start the SDK with, or undefined if none asks for an export. Left to itself, the SDK sends every
 * signal to localhost. A process that is not `scraped` ends too soon for Prometheus.
 */
export function sdkSettings(env: Readonly<Settings>, { scraped }: { scraped: boolean }): Settings | undefined {
  const given: Settings = Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) =>
      name.startsWith('OTEL_') && value?.trim() ? [[name, value.trim()]] : [],
    ),
  );
  if (given.OTEL_SDK_DISABLED?.toLowerCase() === 'true') return undefined;
  const traces = exportersFor('TRACES', given);
  const metrics = exportersFor('METRICS', given).filter((name) => scraped || name !== 'prometheus');
  if (traces.length + metrics.length === 0) return undefined;
  const port = Number(given.OTEL_EXPORTER_PROMETHEUS_PORT ?? 9464);
  if (metrics.includes('prometheus') && !(Number.isInteger(port) && port >= 1 && port <= 65_535))
    throw invalid('OTEL_EXPORTER_PROMETHEUS_PORT', 'be a port, from 1 to 65535');
  return {
    OTEL_EXPORTER_PROMETHEUS_HOST: '127.0.0.1',
    ...given,
    OTEL_TRACES_EXPORTER: traces.join() || 'none',
    OTEL_METRICS_EXPORTER: metrics.join() || 'none',
    OTEL_LOGS_EXPORTER: 'none',
  };
}
