import { Refusal } from './route.ts';
import type { Permission, Repository, Token } from './state.ts';

export const HOURLY_LIMIT = 5000;
export const inSeconds = (seconds: number) => Math.ceil(Date.now() / 1000) + seconds;

/** Throws unless the token may do this. A private repository that it cannot see does not exist. */
export function authorize(token: Token | undefined, repository: Repository, permission: Permission, writes: boolean) {
  const isGranted = token && (token.repositories?.includes(repository.fullName) ?? true);
  if (!isGranted && repository.isPrivate) throw new Refusal(404, 'Not Found');
  if (!writes && (!repository.isPrivate || permission === 'metadata')) return;
  const level = isGranted ? token.permissions[permission] : undefined;
  if (level === 'write' || (level && !writes)) return;
  const who = token?.account.type === 'Bot' ? 'integration' : 'personal access token';
  const needed = `${permission}=${writes ? 'write' : 'read'}`;
  throw new Refusal(403, `Resource not accessible by ${who}`, undefined, { 'x-accepted-github-permissions': needed });
}

/** Counts a request against the primary rate limit, and sets that limit's headers. */
export function spend(token: Token, headers: Record<string, string>) {
  if (Date.now() >= token.resetsAt * 1000) Object.assign(token, { remaining: HOURLY_LIMIT, resetsAt: inSeconds(3600) });
  const isSpent = token.remaining === 0;
  if (!isSpent) token.remaining--;
  headers['x-ratelimit-limit'] = String(HOURLY_LIMIT);
  headers['x-ratelimit-remaining'] = String(token.remaining);
  headers['x-ratelimit-reset'] = String(token.resetsAt);
  if (isSpent) throw new Refusal(403, `API rate limit exceeded for user ID ${token.account.id}.`);
}

/** The secondary limit on making content, for each account. A test may set its fields. */
export class SecondaryLimit {
  writes = 80;
  windowMs = 60_000;
  /** GitHub does not always send the header. */
  sendsRetryAfter = true;
  readonly #times = new Map<number, number[]>();

  count({ account }: Token) {
    const times = (this.#times.get(account.id) ?? []).filter((time) => time > Date.now() - this.windowMs);
    if (times.length < this.writes) return void this.#times.set(account.id, [...times, Date.now()]);
    const seconds = Math.ceil(((times[0] ?? Date.now()) + this.windowMs - Date.now()) / 1000);
    const message = 'You have exceeded a secondary rate limit. Please wait a few minutes before you try again.';
    throw new Refusal(403, message, undefined, this.sendsRetryAfter ? { 'retry-after': String(seconds) } : {});
  }
}
