import type { Recorder } from './recorder.ts';

export type { Attributes } from '@opentelemetry/api';
export type { Carrier, OpenSpan, Recorder } from './recorder.ts';

/** Where each copy of OpenTelemetry's API keeps what has been registered with it. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

/**
 * Unset until an SDK listens, so that `telemetry?.add(…)` does not even build its arguments. It belongs to the process,
 * as OpenTelemetry's own state does.
 */
export let telemetry: Recorder | undefined;

/** Records from now on if an SDK has been registered in this process, whoever did it. Resolves with whether one has. */
export async function joinSdk(env: Readonly<Record<string, string | undefined>>): Promise<boolean> {
  const registered = (globalThis as { [REGISTRY]?: { trace?: unknown; metrics?: unknown } })[REGISTRY];
  const isThere = Boolean(registered?.trace ?? registered?.metrics);
  telemetry = isThere ? new (await import('./recorder.ts')).Recorder(env) : undefined;
  return isThere;
}
