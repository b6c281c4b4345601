import { expect, test } from 'vitest';
import { sdkSettings } from './settings.ts';

const URL = 'http://collector.test:4318';

function exporters(env, scraped = true) {
  const settings = sdkSettings(env, { scraped });
  return settings && ['TRACES', 'METRICS', 'LOGS'].map((signal) => settings[`OTEL_${signal}_EXPORTER`]).join(' ');
}

test.for([
  [{}, undefined],
  [{ OTEL_SERVICE_NAME: 'x', OTEL_EXPORTER_OTLP_ENDPOINT: ' ', OTEL_LOGS_EXPORTER: 'otlp' }, undefined],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: URL, OTEL_SDK_DISABLED: 'True' }, undefined],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: URL }, 'otlp otlp none'],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: URL }, 'otlp none none'],
  [{ OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: URL }, 'none otlp none'],
  [{ OTEL_METRICS_EXPORTER: 'Prometheus' }, 'none prometheus none'],
  [{ OTEL_TRACES_EXPORTER: 'console,none' }, undefined],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: 'collector.test:4317', OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }, 'otlp otlp none'],
] as const)('only what is asked for is exported: %j', ([env, expected]) => {
  expect(exporters(env)).toBe(expected);
});

test('Prometheus is served on loopback, and not by a command that soon ends', () => {
  const env = { OTEL_METRICS_EXPORTER: 'prometheus', OTEL_EXPORTER_PROMETHEUS_HOST: '' };
  expect(sdkSettings(env, { scraped: true })).toMatchObject({ OTEL_EXPORTER_PROMETHEUS_HOST: '127.0.0.1' });
  expect(exporters(env, false)).toBeUndefined();
});

test.for([
  { OTEL_EXPORTER_OTLP_ENDPOINT: 'collector.test:4318' },
  { OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: 'http://' },
  { OTEL_TRACES_EXPORTER: 'null' },
  { OTEL_EXPORTER_PROMETHEUS_PORT: 'metrics', OTEL_METRICS_EXPORTER: 'prometheus' },
])('a value that the SDK would replace with a default is refused by name: %j', (env) => {
  expect(() => exporters(env)).toThrow(`${Object.keys(env)[0]} must`);
});
