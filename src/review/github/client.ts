import { setTimeout as sleep } from 'node:timers/promises';
import { VERSION } from '../../platform/version.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { GITHUB_API_URL } from './addresses.ts';
import { GitHubError, rateLimitWait, refusalOf, type Answer } from './errors.ts';

const MAX_ATTEMPTS = 4;
const MAX_REDIRECTS = 3;
const MAX_PAGES = 100;
/** A page of a hundred comments, each as long as can be. */
const MAX_ANSWER_BYTES = 32 * 1024 * 1024;
const TIMEOUT_MS = 60_000;
const FIRST_BACKOFF_MS = 250;
const DEFAULT_MAX_WAIT_MS = 5 * 60_000;

type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

/** What Node's `fetch` and the address guard's have in common. */
export type Fetch = (
  url: URL,
  init: { method: string; headers: Record<string, string>; body?: string; redirect: 'manual'; signal: AbortSignal },
) => Promise<{ status: number; headers: Answer['headers']; body: AsyncIterable<Uint8Array> | null }>;

export interface GitHubOptions {
  /** Default: github.com's. An Enterprise Server's is `https://HOST/api/v3`. */
  apiUrl?: string | undefined;
  /** A function is asked before each request, for tokens that expire. */
  token: string | (() => Promise<string>);
  fetch: Fetch;
  signal?: AbortSignal | undefined;
  /** The longest wait for a rate limit. A longer one is `github_rate_limited`, which says when to come back. */
  maxWaitMs?: number | undefined;
}

async function readText(body: AsyncIterable<Uint8Array> | null): Promise<string> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of body ?? []) {
    size += piece.length;
    if (size > MAX_ANSWER_BYTES) throw new BulkheadError('too_large', "GitHub's answer is too large.");
    pieces.push(piece);
  }
  return Buffer.concat(pieces).toString();
}

function parse({ status, text }: Answer): unknown {
  try {
    return text === '' ? undefined : JSON.parse(text);
  } catch {
    throw new GitHubError('github_unavailable', 'The answer is not JSON. Is this the URL of a GitHub API?', { status });
  }
}

/**
 * GitHub's API, on github.com or an Enterprise Server. It waits out rate limits and repeats what is safe to repeat.
 * A POST that fails as `github_unavailable` may have taken effect, so look before you send it again.
 *
 * @example const pull = await new GitHub({ token, fetch }).request<Pull>('GET', '/repos/acme/app/pulls/7');
 */
export class GitHub {
  readonly #options: GitHubOptions;
  readonly #root: string;

  constructor(options: GitHubOptions) {
    this.#options = options;
    this.#root = (options.apiUrl ?? GITHUB_API_URL).replace(/\/+$/, '');
    const url = URL.parse(this.#root);
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
      throw new BulkheadError('invalid_request', "The URL of GitHub's API must be like https://HOST/api/v3.");
    }
  }

  async request<T>(method: Method, path: string, body?: unknown): Promise<T> {
    return parse(await this.#send(method, new URL(this.#root + path), body, method !== 'POST')) as T;
  }

  /** Every page of a list. `field` names the list where GitHub wraps it in an object. */
  async list<T>(path: string, field?: string): Promise<T[]> {
    const url = new URL(this.#root + path);
    url.searchParams.set('per_page', '100');
    const items: T[] = [];
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const answer = await this.#send('GET', url, undefined, true);
      const page = parse(answer);
      items.push(...(field ? (page as Record<string, T[]>)[field]! : (page as T[])));
      const next = /<([^<>]+)>; rel="next"/.exec(answer.headers.get('link') ?? '')?.[1];
      if (!next) return items;
      // Only the query is taken, so the token goes nowhere else.
      url.search = new URL(next, url).search;
    }
    throw new BulkheadError('too_large', `GitHub's list at ${url.pathname} has over ${MAX_PAGES} pages.`);
  }

  /** The id of the account that the token writes as. `GET /user` would refuse the tokens of Apps and of Actions. */
  async accountId(): Promise<number> {
    const url = new URL(`${this.#root.replace(/\/v3$/, '')}/graphql`);
    const answer = await this.#send('POST', url, { query: '{ viewer { databaseId } }' }, true);
    const id = (parse(answer) as { data?: { viewer?: { databaseId?: number } } } | undefined)?.data?.viewer?.databaseId;
    if (typeof id === 'number') return id;
    throw refusalOf(`POST ${url.pathname}`, answer);
  }

  async #send(method: Method, url: URL, body: unknown, isRepeatable: boolean): Promise<Answer> {
    const { signal, maxWaitMs = DEFAULT_MAX_WAIT_MS } = this.#options;
    const what = `${method} ${url.pathname}`;
    for (let attempt = 1; ; attempt++) {
      let failure: GitHubError;
      try {
        const answer = await this.#exchange(method, url, body);
        const retryAfterMs = rateLimitWait(answer, attempt);
        if (retryAfterMs === undefined && answer.status < 300) return answer;
        failure = refusalOf(what, answer, retryAfterMs);
      } catch (cause) {
        signal?.throwIfAborted();
        if (cause instanceof BulkheadError) throw cause;
        failure = new GitHubError('github_unavailable', `${url.host} did not answer ${what}.`, { cause });
      }
      const isPassing = failure.type === 'github_unavailable' && isRepeatable;
      const waitMs = isPassing ? FIRST_BACKOFF_MS * 2 ** (attempt - 1) : failure.retryAfterMs;
      if (waitMs === undefined || attempt === MAX_ATTEMPTS || (!isPassing && waitMs > maxWaitMs)) throw failure;
      await sleep(waitMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  async #exchange(method: Method, url: URL, body: unknown, redirects = 0): Promise<Answer> {
    const { token: given, fetch, signal } = this.#options;
    // A token that was read from a file often ends with a newline.
    const token = (typeof given === 'string' ? given : await given()).trim();
    if (!/^[!-~]+$/.test(token)) throw new BulkheadError('invalid_request', 'A GitHub token must be one ASCII word.');
    const response = await fetch(url, {
      method,
      headers: {
        accept: 'application/vnd.github+json',
        authorization: `Bearer ${token}`,
        'user-agent': `bulkhead/${VERSION}`,
        'x-github-api-version': '2022-11-28',
        ...(body !== undefined && { 'content-type': 'application/json' }),
      },
      ...(body !== undefined && { body: JSON.stringify(body) }),
      redirect: 'manual',
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    });
    const { status, headers } = response;
    const text = await readText(response.body);
    // A renamed repository redirects. Left to itself, fetch could turn a POST into a GET.
    const moved = status >= 300 && status < 400 && URL.parse(headers.get('location') ?? '', url.href);
    if (moved && moved.origin === url.origin && redirects < MAX_REDIRECTS) {
      return this.#exchange(method, moved, body, redirects + 1);
    }
    return { status, headers, text: status < 300 ? text : text.replaceAll(token, '***') };
  }
}
