import { hostname } from 'node:os';
import { diag, DiagLogLevel, ProxyTracerProvider, trace, type DiagLogFunction } from '@opentelemetry/api';
import {
  defaultResource,
  envDetector,
  resourceFromAttributes,
  serviceInstanceIdDetector,
} from '@opentelemetry/resources';
import { NodeSDK } from '@opentelemetry/sdk-node';
import { LRUCache } from 'lru-cache';
import type { Logger } from '../logger.ts';
import { VERSION } from '../version.ts';
import { telemetry } from './index.ts';
import type { Settings } from './settings.ts';

const TICK_MS = 100;
/** Their spans quote errors, and with them commands and paths. */
const MUTED_TRACERS = new Set(['daytona-typescript-sdk']);

/** The SDK hands over a failed export as the JSON of its error, stack and all. */
function readable(part: unknown): string {
  const text = String(part);
  if (!text.startsWith('{"stack":')) return text;
  const { message, code } = JSON.parse(text) as NodeJS.ErrnoException;
  return `Could not export: ${message || code}`;
}

/** A collector that is away fails every batch, so each complaint is logged once a minute. */
function complainTo(logger: Logger, wanted = 'warn'): void {
  const said = new LRUCache<string, true>({ max: 100, ttl: 60_000 });
  const at =
    (level: 'warn' | 'info'): DiagLogFunction =>
    (...parts) => {
      const text = parts.map(readable).join(' ');
      if (said.has(text)) return;
      said.set(text, true);
      logger[level](`OpenTelemetry: ${text}`);
    };
  const [warn, info] = [at('warn'), at('info')];
  const logLevel = DiagLogLevel[wanted.toUpperCase() as keyof typeof DiagLogLevel] ?? DiagLogLevel.WARN;
  diag.setLogger({ error: warn, warn, info, debug: info, verbose: info }, logLevel);
}

function muteVendors(): void {
  const [provider, silent] = [trace.getTracerProvider(), new ProxyTracerProvider()];
  trace.disable();
  trace.setGlobalTracerProvider({
    getTracer: (name, ...rest) => (MUTED_TRACERS.has(name) ? silent : provider).getTracer(name, ...rest),
  });
}

function timeEventLoop(): Disposable {
  let last = performance.now();
  return setInterval(() => {
    const now = performance.now();
    telemetry?.record('bulkhead.event_loop.delay', now - last - TICK_MS);
    last = now;
  }, TICK_MS).unref();
}

/** Registers the SDK for the whole process. Returns the function that sends what is left, and never rejects. */
export function startSdk({ OTEL_LOG_LEVEL, ...settings }: Settings, logger: Logger): () => Promise<void> {
  complainTo(logger, OTEL_LOG_LEVEL);
  const ambient = process.env;
  let sdk: NodeSDK;
  // It takes these from nowhere else.
  process.env = { ...ambient, OTEL_LOG_LEVEL: undefined, ...settings };
  try {
    sdk = new NodeSDK({
      resource: defaultResource().merge(
        resourceFromAttributes({ 'service.name': 'bulkhead', 'service.version': VERSION, 'host.name': hostname() }),
      ),
      // None asks a cloud. That for the process is left out too, since the command line can hold a prompt.
      resourceDetectors: [serviceInstanceIdDetector, envDetector],
      ...(settings.OTEL_TRACES_EXPORTER === 'none' && { spanProcessors: [] }),
    });
    sdk.start();
  } finally {
    process.env = ambient;
  }
  muteVendors();
  const timer = timeEventLoop();
  return () => {
    timer[Symbol.dispose]();
    return sdk.shutdown().catch((error: unknown) => diag.warn('Could not send the last batch.', error));
  };
}
