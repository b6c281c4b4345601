import { APIError, StreamError } from '@vercel/sandbox';
import type { FailureKind } from '../remote/driver.ts';
import { kindOfStatus } from '../remote/failures.ts';

export function codeOf(error: unknown): unknown {
  return error instanceof APIError
    ? (error.json as { error?: { code?: unknown } } | undefined)?.error?.code
    : undefined;
}

export function classify(error: unknown): FailureKind | undefined {
  if (error instanceof StreamError) return error.code === 'stream_ended_early' ? 'transient' : 'asleep';
  if (!(error instanceof APIError)) return isNetworkError(error) ? 'transient' : undefined;

  const { status } = error.response;
  const code = codeOf(error);
  const isStopped = status === 410 || code === 'sandbox_stopping' || code === 'sandbox_snapshotting';
  return isStopped && status !== 404 ? 'asleep' : kindOfStatus(status);
}

/** From fetch, or from a stream of the SDK, which does not export the class. */
function isNetworkError(error: unknown): boolean {
  if (error instanceof TypeError) return error.message === 'fetch failed' || error.message === 'terminated';
  return error instanceof Error && error.constructor.name === 'ConnectionError';
}
