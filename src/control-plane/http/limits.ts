import type { Caller } from '../../auth/caller.ts';
import type { Route } from '../../protocol/routes/route.ts';
import type { Limiters } from '../../runtime/limits/index.ts';

/** A tenant at any limit can still stop and delete things, and see why it is being refused. */
const isStop = ({ method, path }: Route): boolean =>
  method === 'DELETE' || /\/(abort|kill|sleep|revocations)$|^\/v1\/limits$/.test(path);

/** Has a request, or a socket's frame, wait its turn, and counts it towards `requestsPerMinute`. An admin has no tenant. */
export async function countRequest(
  { loop, overload, requests }: Limiters,
  caller: Caller | undefined,
  route: Route,
): Promise<void> {
  if (!caller?.tenant) return;
  const stops = isStop(route);
  if (!stops) overload.check(caller.tenant, route.method !== 'GET' && route.method !== 'HEAD');
  await loop.wait(stops ? 'stop' : 'request', caller.tenant);
  await (stops ? requests.admitStop(caller.tenant, caller.narrowing !== undefined) : requests.admit(caller.tenant));
}

/** Whether a request keeps its connection to wait for something, and so is one of the `openStreams`. */
export function isStream(route: Route, query: unknown): boolean {
  const { live, wait, waitMs } = Object(query) as { live?: string; wait?: string; waitMs?: number };
  return route.status === 101 || Boolean(live ?? wait ?? waitMs);
}
