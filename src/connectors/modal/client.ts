import { AsyncLocalStorage } from 'node:async_hooks';
import { ModalClient } from 'modal';
import type { Account } from '../remote/driver.ts';

/** Longer than the SDK's longest poll, which waits 55 s for an image. */
const REQUEST_TIMEOUT_MS = 70_000;

const callerSignal = new AsyncLocalStorage<AbortSignal>();

/** The SDK's methods take no signal. Requests to the control API that `work` makes end with this one. */
export const withSignal = <Result>(signal: AbortSignal, work: () => Result): Result => callerSignal.run(signal, work);

export function createClient({ credentials, settings }: Account): ModalClient {
  // The SDK ignores its `endpoint` option. Its constructor reads MODAL_* and the profile that they name in ~/.modal.toml.
  const ambient = process.env;
  process.env = {
    ...Object.fromEntries(Object.entries(ambient).filter(([name]) => !name.startsWith('MODAL_'))),
    MODAL_PROFILE: 'bulkhead uses no profile',
    MODAL_SERVER_URL: settings.MODAL_SERVER_URL,
  };
  try {
    return new ModalClient({
      tokenId: credentials.MODAL_TOKEN_ID,
      tokenSecret: credentials.MODAL_TOKEN_SECRET,
      logLevel: 'error',
      // Otherwise it waits out a rate limit for ever.
      maxThrottleWaitSecs: 0,
      grpcMiddleware: [
        (call, options) => {
          // All callers share one request for a token, so none of them may cancel it.
          const signal = call.method.path.endsWith('/AuthTokenGet') ? undefined : callerSignal.getStore();
          const bounded = { timeoutMs: REQUEST_TIMEOUT_MS, ...options, signal: options.signal ?? signal };
          return call.next(call.request, bounded);
        },
      ],
    });
  } finally {
    process.env = ambient;
  }
}
