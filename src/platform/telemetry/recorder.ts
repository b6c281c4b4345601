import { setTimeout as sleep } from 'node:timers/promises';
import {
  context,
  isSpanContextValid,
  metrics,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Context,
  type ObservableCallback,
  type Span,
} from '@opentelemetry/api';
import { BulkheadError } from '../../protocol/errors.ts';
import { VERSION } from '../version.ts';
import {
  BUCKETS,
  COUNTERS,
  DURATIONS,
  GAUGES,
  LEVELS,
  OTHER,
  type Counter,
  type Duration,
  type Gauge,
} from './metrics.ts';

/** A gauge that needs the database must not hold up the other metrics while that is away. */
const GAUGE_WAIT_MS = 2000;

/** Headers, or what `carry` has kept of them. */
export type Carrier = Record<string, string | string[] | undefined>;

export interface Step {
  name: string;
  kind?: keyof typeof SpanKind;
  /** Default: the span that is active. One that names no span starts a trace. */
  parent?: Carrier;
  /** For the span alone. */
  attributes?: Attributes;
  duration?: Duration;
  /** For the duration, and for the span unless `attributes` has the same name. */
  labels?: Attributes;
  /** What can be thrown without being a failure. */
  unwinds?: abstract new (...args: never[]) => unknown;
}

export interface OpenSpan extends Pick<Span, 'setAttributes' | 'addEvent' | 'isRecording'> {
  label(labels: Attributes): void;
  /** Takes a type, and no message, since that could quote anything. */
  fail(type: string): void;
  elapsedMs(): number;
}

const each = <Name extends string, Spec, Made>(specs: Record<Name, Spec>, make: (name: string, spec: Spec) => Made) =>
  Object.fromEntries(Object.entries<Spec>(specs).map(([name, spec]) => [name, make(name, spec)])) as Record<Name, Made>;

/** Baggage is left behind, or a tenant's would be passed on to vendors. */
function contextOf(parent: Carrier | undefined): Context {
  return parent ? propagation.deleteBaggage(propagation.extract(ROOT_CONTEXT, parent)) : context.active();
}

/** Our spans and metrics, written to OpenTelemetry's API. */
export class Recorder {
  /** Whether the operator has asked for prompts and replies. */
  readonly capturesContent: boolean;
  readonly #tracer = trace.getTracer('bulkhead', VERSION);
  readonly #meter = metrics.getMeter('bulkhead', VERSION);
  readonly #counters = {
    ...each(COUNTERS, (name, options) => this.#meter.createCounter(name, options)),
    ...each(LEVELS, (name, options) => this.#meter.createUpDownCounter(name, options)),
  };
  readonly #durations = each(DURATIONS, (name, description) =>
    this.#meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS } }),
  );

  constructor(env: Readonly<Record<string, string | undefined>>) {
    const wanted = env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '';
    this.capturesContent = /^\s*(true|span_only|span_and_event)\s*$/i.test(wanted);
    // A rate cannot be taken of a counter's first value, and the first takeover is the one to hear of.
    this.add('bulkhead.lease.takeovers', 0);
  }

  /** Runs `work` in a span, which is the parent of those that it starts. */
  async span<Result>(step: Step, work: (span: OpenSpan) => Promise<Result>): Promise<Result> {
    const began = performance.now();
    const parent = contextOf(step.parent);
    const span = this.#start(step, parent);
    const labels = { ...step.labels };
    const open: OpenSpan = {
      setAttributes: (attributes) => span.setAttributes(attributes),
      addEvent: (name, attributes) => span.addEvent(name, attributes),
      isRecording: () => span.isRecording(),
      label: (more) => void (Object.assign(labels, more), span.setAttributes(more)),
      fail: (type) => void (open.label({ 'error.type': type }), span.setStatus({ code: SpanStatusCode.ERROR })),
      elapsedMs: () => performance.now() - began,
    } as OpenSpan;
    try {
      return await context.with(trace.setSpan(parent, span), work, undefined, open);
    } catch (error) {
      if (!(step.unwinds && error instanceof step.unwinds))
        open.fail(error instanceof BulkheadError ? error.type : OTHER);
      throw error;
    } finally {
      span.end();
      if (step.duration) this.record(step.duration, open.elapsedMs(), labels);
    }
  }

  /** A span for what began at `startTime`, perhaps on another server, and ends now. */
  spanSince(startTime: number, step: Step): void {
    const now = Date.now();
    const start = Math.min(startTime, now);
    this.#start(step, contextOf(step.parent), start).end(now);
    if (step.duration) this.record(step.duration, now - start, step.labels);
  }

  /** The active span as JSON can hold it, for work that goes on elsewhere. If none is active, a span named `root` starts a trace. */
  carry(root: string): Carrier {
    let span = trace.getActiveSpan();
    if (!span) (span = this.#start({ name: root, kind: 'PRODUCER' }, ROOT_CONTEXT)).end();
    const carrier: Carrier = {};
    propagation.inject(trace.setSpan(ROOT_CONTEXT, span), carrier);
    return carrier;
  }

  /** `work` will run in the span that is active now, wherever it is called from. */
  inActiveSpan<Work>(work: Work): Work {
    return context.bind(context.active(), work);
  }

  /** For a line of the log. */
  ids(): { trace_id: string; span_id: string } | undefined {
    const active = trace.getActiveSpan()?.spanContext();
    return active && isSpanContextValid(active) ? { trace_id: active.traceId, span_id: active.spanId } : undefined;
  }

  add(name: Counter, amount: number, labels?: Attributes): void {
    this.#counters[name].add(amount, labels);
  }

  record(name: Duration, ms: number, labels?: Attributes): void {
    this.#durations[name].record(Math.max(0, ms) / 1000, labels);
  }

  /** `read` is called whenever metrics are collected, until the result is disposed. */
  gauge(name: Gauge, read: () => Promise<[value: number, labels: Attributes][]>): Disposable {
    const gauge = this.#meter.createObservableGauge(name, GAUGES[name]);
    const seen = new Map<string, Attributes>();
    const callback: ObservableCallback = async (result) => {
      const values = await Promise.race([
        read().catch(() => undefined),
        sleep(GAUGE_WAIT_MS, undefined, { ref: false }),
      ]);
      if (!values) return;
      // A series that is not observed would keep its last value.
      for (const labels of seen.values()) result.observe(0, labels);
      for (const [value, labels] of values) {
        seen.set(JSON.stringify(labels), labels);
        result.observe(value, labels);
      }
    };
    gauge.addCallback(callback);
    return { [Symbol.dispose]: () => gauge.removeCallback(callback) };
  }

  #start({ name, kind = 'INTERNAL', labels, attributes }: Step, parent: Context, startTime?: number): Span {
    const options = { kind: SpanKind[kind], attributes: { ...labels, ...attributes }, startTime };
    return this.#tracer.startSpan(name, options, parent);
  }
}
