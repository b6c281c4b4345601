import { BulkheadError, type BulkheadErrorOptions } from '../../protocol/errors.ts';

const SECONDARY_WAIT_MS = 60_000;
const MAX_REASON_LENGTH = 500;

export interface Answer {
  status: number;
  headers: { get(name: string): string | null };
  text: string;
}

/** `github_refused` will fail again. The other two may pass, after `retryAfterMs` if that is set. */
export class GitHubError extends BulkheadError {
  override readonly name = 'GitHubError';
  /** GitHub's, or 0 if it did not answer. */
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(
    type: 'github_refused' | 'github_rate_limited' | 'github_unavailable',
    message: string,
    options: BulkheadErrorOptions & { status?: number; retryAfterMs?: number },
  ) {
    super(type, message, options);
    this.status = options.status ?? 0;
    this.retryAfterMs = options.retryAfterMs;
  }
}

/** Whether GitHub refused with one of these statuses. A rate limit is no refusal, though its status may be 403. */
export function isRefusal(error: unknown, ...statuses: number[]): error is GitHubError {
  return error instanceof GitHubError && error.type === 'github_refused' && statuses.includes(error.status);
}

/** How long GitHub wants us to wait, if this answer is a rate limit of either kind. */
export function rateLimitWait({ status, headers, text }: Answer, attempt: number): number | undefined {
  // GraphQL reports its limit with a 200.
  const isGraphQlLimit = text.startsWith('{"errors":[{"type":"RATE_LIMIT');
  if (status !== 403 && status !== 429 && !isGraphQlLimit) return undefined;
  const seconds = Number(headers.get('retry-after') ?? NaN);
  if (seconds >= 0) return seconds * 1000;
  const reset = Number(headers.get('x-ratelimit-reset') ?? NaN);
  if (headers.get('x-ratelimit-remaining') === '0' && reset > 0) {
    // By GitHub's clock, since ours may differ.
    return Math.max(1000, reset * 1000 - (Date.parse(headers.get('date') ?? '') || Date.now()));
  }
  const isLimit = status !== 403 || /secondary rate limit|abuse detection/i.test(text);
  return isLimit ? SECONDARY_WAIT_MS * 2 ** (attempt - 1) : undefined;
}

function reasonIn(text: string): string {
  type Fault = string | { message?: string; field?: string; code?: string };
  try {
    const { message, errors = [] } = JSON.parse(text) as { message?: string; errors?: Fault[] };
    const faults = errors.map((one) => (typeof one === 'string' ? one : (one.message ?? `${one.field} ${one.code}`)));
    return [message, faults.join('; ')].filter(Boolean).join(': ').slice(0, MAX_REASON_LENGTH);
  } catch {
    return '';
  }
}

export function refusalOf(request: string, { status, headers, text }: Answer, retryAfterMs?: number): GitHubError {
  if (retryAfterMs !== undefined) {
    const details = `Try again in ${Math.ceil(retryAfterMs / 1000)} seconds.`;
    const options = { status, retryAfterMs, details, meta: { retryAfterMs } };
    return new GitHubError('github_rate_limited', "GitHub's rate limit was reached.", options);
  }
  const reason = reasonIn(text);
  const message = `GitHub answered ${request} with ${status}${reason && ` (${reason})`}.`;
  if (status >= 500) return new GitHubError('github_unavailable', message, { status });
  const needed = headers.get('x-accepted-github-permissions');
  const advice: Record<number, string> = {
    401: 'Check that the token is current.',
    403: needed ? `The token needs the permission ${needed}.` : "Check the token's permissions.",
    404: 'GitHub also says this of a private repository that the token cannot read.',
  };
  return new GitHubError('github_refused', message, { status, details: advice[status] });
}
