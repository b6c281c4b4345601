import type { Route } from '../../protocol/routes/route.ts';
import type { Limiters } from '../../runtime/limits/index.ts';

/** A tenant at any limit can still stop and delete things, and see why it is being refused. */
const isNeverRefused = ({ method, path }: Route): boolean =>
  method === 'DELETE' || /\/(abort|kill|sleep|revocations)$|^\/v1\/limits$/.test(path);

/** Counts a request, or a socket's frame, towards `requestsPerMinute`. An admin belongs to no tenant. */
export async function countRequest({ requests }: Limiters, tenant: string | undefined, route: Route): Promise<void> {
  if (tenant && !isNeverRefused(route)) await requests.admit(tenant);
}

/** Whether a request keeps its connection to wait for something, and so is one of the `openStreams`. */
export function isStream(route: Route, query: unknown): boolean {
  const { live, wait, waitMs } = Object(query) as { live?: string; wait?: string; waitMs?: number };
  return route.status === 101 || Boolean(live ?? wait ?? waitMs);
}
