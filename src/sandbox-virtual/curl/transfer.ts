import type { ResponseHead } from '../../connectors/egress/egress.ts';
import { EGRESS_LIMITS, requestTooLarge } from '../../connectors/egress/limits.ts';
import type { RemoteNetwork } from '../child/remote-network.ts';
import { whileWaiting } from '../shell/interpreter.ts';
import { CurlFailure, failureOf } from './failure.ts';
import type { CurlOptions } from './options.ts';
import { parseUrl, type CurlRequest } from './request.ts';

const DEFAULT_MAX_REDIRECTS = 50;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface Hop {
  request: CurlRequest;
  head?: ResponseHead;
}

/** All that came of one URL, however it ended. */
export interface Transfer {
  hops: Hop[];
  body: Uint8Array[];
  failure?: CurlFailure;
}

export const headerOf = (head: ResponseHead | undefined, wanted: string): string | undefined =>
  head?.headers.find(([name]) => name.toLowerCase() === wanted)?.[1];

function afterRedirect(options: CurlOptions, from: CurlRequest, status: number, url: URL): CurlRequest {
  const dropsBody = status === 303 ? from.method !== 'HEAD' : status <= 302 && from.method === 'POST';
  const keeps = (name: string): boolean =>
    name === 'content-type' ? !dropsBody : url.origin === from.url.origin || !/^(authorization|cookie)$/.test(name);
  return {
    url,
    headers: from.headers.filter(([name]) => keeps(name)),
    // As in curl, the method of `-X` stays whatever the redirect says.
    method: dropsBody ? (options.get('request') ?? 'GET') : from.method,
    body: dropsBody ? undefined : from.body,
  };
}

/** Resolves with where to go next, if anywhere. */
async function exchange(network: RemoteNetwork, options: CurlOptions, done: Transfer, signal: AbortSignal) {
  const hop = done.hops.at(-1)!;
  const { url, body } = hop.request;
  // The server would refuse it too, if it fitted a message.
  if (body && body.length > EGRESS_LIMITS.maxRequestBytes) throw new CurlFailure(63, requestTooLarge().message, true);
  const redirected = done.hops.some(({ request }) => request.url.origin !== url.origin);
  for await (const part of network.send({ ...hop.request, url: url.href, redirected }, signal)) {
    if (part instanceof Uint8Array) done.body.push(part);
    else if ('code' in part) throw failureOf(part, url);
    else {
      hop.head = part;
      const location = options.has('location') && REDIRECTS.includes(part.status) && headerOf(part, 'location');
      if (location) return afterRedirect(options, hop.request, part.status, parseUrl(location, url));
    }
  }
  return undefined;
}

export async function transfer(network: RemoteNetwork, options: CurlOptions, first: CurlRequest): Promise<Transfer> {
  const done: Transfer = { hops: [], body: [] };
  const maxRedirects = options.number('max-redirs') ?? DEFAULT_MAX_REDIRECTS;
  await whileWaiting((options.number('max-time') || Infinity) * 1000, async (signal) => {
    try {
      for (
        let request: CurlRequest | undefined = first;
        request;
        request = await exchange(network, options, done, signal)
      ) {
        if (done.hops.length > maxRedirects) throw new CurlFailure(47, `Maximum (${maxRedirects}) redirects followed`);
        done.hops.push({ request });
      }
    } catch (error) {
      if (!signal.aborted && !(error instanceof CurlFailure)) throw error;
      done.failure = error instanceof CurlFailure ? error : new CurlFailure(28, 'Operation timed out');
    }
  });
  return done;
}
