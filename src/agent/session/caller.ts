import { AsyncLocalStorage } from 'node:async_hooks';
import type { Host } from './host.ts';
import { currentInvocation } from './invocation.ts';

const callbacks = new AsyncLocalStorage<{ host: Host | undefined }>();

/** Runs a callback of the operator's that has no invocation of its own, such as an approval rule, for a run. */
export function actingFor<Value>(host: Host, callback: () => Value): Value {
  const caller: { host: Host | undefined } = { host };
  const end = () => void (caller.host = undefined);
  let value: Value | undefined;
  try {
    return (value = callbacks.run(caller, callback));
  } finally {
    if (value instanceof Promise) value.then(end, end);
    else end();
  }
}

/** The run whose code is running. A timer that such code left behind may serve anyone. */
export function callingHost(): Host | undefined {
  const invocation = currentInvocation();
  return callbacks.getStore()?.host ?? (invocation && !invocation.ended ? invocation.host : undefined);
}
