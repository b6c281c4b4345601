import { BulkheadError, type ErrorType } from '../../protocol/errors.ts';
import type { FailureKind } from './driver.ts';

/** `silent`: no answer came in time. `unknown`: the driver could not tell what went wrong. */
export type Failure = FailureKind | 'silent' | 'unknown';

const WORDING: Record<Failure, [type: ErrorType, what: string, advice?: string]> = {
  // Not `sandbox_gone`, which only a lookup may declare.
  gone: ['sandbox_error', 'could not reach the sandbox'],
  asleep: ['sandbox_error', 'has suspended the sandbox'],
  transient: ['provider_unavailable', 'failed or could not be reached', 'The request may have had its effect.'],
  silent: ['provider_unavailable', 'did not answer in time', 'The request may have had its effect.'],
  rate_limit: ['provider_rate_limited', 'is limiting the requests of this account', 'Try again later.'],
  auth: ['provider_auth_failed', 'did not accept the credentials'],
  refused: ['invalid_request', 'refused the request'],
  unknown: ['sandbox_error', 'failed'],
};

/** A call to a vendor failed. `said` is the vendor's own account of it, with no credential left in it. */
export class ProviderError extends BulkheadError {
  readonly kind: Failure;

  constructor(provider: string, kind: Failure, said = '') {
    const [type, what, details] = WORDING[kind];
    // The SDK's error is not kept as the cause, since some hold the request with its headers.
    super(type, `The ${provider} provider ${what}${kind === 'refused' ? `: ${said}` : '.'}`, {
      details,
      ...(said && { cause: new Error(said) }),
    });
    this.kind = kind;
  }
}

/**
 * What an HTTP status of a vendor's API says. 408 is work that ran out of time, and 409 a name that is taken or a state
 * that is changing. A success is an error when its body was cut.
 */
export function kindOfStatus(status: number): FailureKind {
  if (status === 404) return 'gone';
  if (status === 401 || status === 403) return 'auth';
  if (status === 429) return 'rate_limit';
  return status < 400 || status >= 500 || status === 408 || status === 409 ? 'transient' : 'refused';
}

export const failedAs = (error: unknown, ...kinds: Failure[]): error is ProviderError =>
  error instanceof ProviderError && kinds.includes(error.kind);

export const sandboxGone = (provider: string): BulkheadError =>
  new BulkheadError('sandbox_gone', `The ${provider} provider no longer has this sandbox.`);

export const inputLost = (): BulkheadError =>
  new BulkheadError('sandbox_error', 'An upload did not arrive whole. Nothing was changed.');
