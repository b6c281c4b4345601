import type { LookupAddress } from 'node:dns';
import { BulkheadError, isErrorOf } from '../protocol/errors.ts';
import type { AddressGuard } from './address-guard.ts';
import { GitExitError, runGit, type GitOptions } from './git.ts';

const MAX_REDIRECTS = 5;
const MAX_URL_LENGTH = 2048;
const REDIRECT_TIMEOUT_MS = 30_000;
/** The first with `http.curloptResolve`. An older git would ignore it, and look the host up for itself. */
const OLDEST_GIT = { major: 2, minor: 37 };
const REFS_PATH = '/info/refs';

/** The user name that each kind of host wants beside a token. */
const USERS: Record<string, string> = {
  'gitlab.com': 'oauth2',
  'github.com': 'x-access-token',
  'bitbucket.org': 'x-token-auth',
};

const invalid = (message: string, details?: string): BulkheadError =>
  new BulkheadError('invalid_request', message, { details });

/** The messages leave the URL out, in case it holds a credential. */
function parseUrl(text: string): URL {
  const url = text.length <= MAX_URL_LENGTH ? URL.parse(text) : null;
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    throw invalid(
      `A repository's URL must start with https:// or http://, and have at most ${MAX_URL_LENGTH} characters.`,
    );
  }
  if (url.username || url.password || /[?#]/.test(url.href)) {
    throw invalid("A repository's URL cannot hold credentials, a query or a fragment.", 'Keep the token in a secret.');
  }
  url.pathname = url.pathname.replace(/\/+$/, '');
  return url;
}

/** The values of the Authorization header to try. A self-hosted server does not say which kind it is. */
function authorizationsFor(token: string, host: string): string[] {
  if (!/^[ -~]{1,4096}$/.test(token)) throw invalid('A git token must be one line of up to 4,096 ASCII characters.');
  const basic = (credentials: string): string => `Basic ${btoa(credentials)}`;
  if (token.includes(':')) return [basic(token)];
  if (Object.hasOwn(USERS, host)) return [basic(`${USERS[host]}:${token}`)];
  // Bitbucket Data Center takes its project and repository tokens only as Bearer.
  return [...Object.values(USERS).map((user) => basic(`${user}:${token}`)), `Bearer ${token}`];
}

function httpStatusOf({ message }: GitExitError): number | undefined {
  // On a 401 git looks for a user to ask, and finds none.
  if (/fatal: (could not read Username|Authentication failed)/.test(message)) return 401;
  if (/fatal: repository '.*' not found/.test(message)) return 404;
  const status = /(?:returned error:|RPC failed; HTTP) (\d{3})/.exec(message)?.[1];
  return status ? Number(status) : undefined;
}

/** Resolves with git's version, unless that is too old. */
export async function checkVersion(options: GitOptions): Promise<string> {
  const [version = '0', major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(await runGit(['version'], options)) ?? [];
  if ((Number(major) - OLDEST_GIT.major || Number(minor) - OLDEST_GIT.minor) >= 0) return version;
  const needed = `${OLDEST_GIT.major}.${OLDEST_GIT.minor}`;
  throw new BulkheadError('git_unavailable', `The server has git ${version}, and needs ${needed} or later.`);
}

/** A repository at a URL that a tenant supplied. Git calls it `origin`, and reaches it only at checked addresses. */
export class GitRemote {
  /** As given, in its normal form. It holds no credentials. */
  readonly url: string;
  readonly #guard: AddressGuard;
  readonly #secrets: string[];
  #location: URL;
  #authorizations: string[];
  #redirects = 0;
  #versionChecked = false;

  constructor(guard: AddressGuard, url: string, token?: string) {
    this.#guard = guard;
    this.#location = parseUrl(url);
    this.url = this.#location.href;
    // A secret that was read from a file often ends with a newline.
    const trimmed = token?.trim();
    this.#authorizations = trimmed === undefined ? [] : authorizationsFor(trimmed, this.#location.hostname);
    const encoded = this.#authorizations.map((value) => value.replace(/^\w+ /, ''));
    this.#secrets = trimmed ? [...encoded, trimmed, trimmed.replace(/^.*?:(?=.)/, '')] : [];
  }

  /**
   * Runs a command that talks to `origin`. A failure of the connection or of access becomes a `BulkheadError`.
   *
   * @example await remote.run(['fetch', 'origin', 'main'], { repository, signal });
   */
  async run(args: readonly string[], options: GitOptions): Promise<string> {
    if (!this.#versionChecked) await checkVersion(options);
    this.#versionChecked = true;
    for (;;) {
      const config = { ...options.config, ...(await this.#config()) };
      try {
        return await runGit(args, { ...options, config, secrets: this.#secrets });
      } catch (error) {
        if (!(error instanceof GitExitError)) throw error;
        const status = httpStatusOf(error) ?? 0;
        if (status >= 300 && status < 400) await this.#followRedirect(options.signal);
        else if (status === 401 && this.#authorizations.length > 1) this.#authorizations.shift();
        else throw this.#explain(error, status);
      }
    }
  }

  async #config(): Promise<Record<string, string>> {
    const { href, hostname, port, protocol } = this.#location;
    const { lookup } = await this.#guard.resolve(href).catch((cause: unknown) => this.#failToReach(cause));
    const found = await new Promise((done) => lookup(hostname, { all: true }, (_error, all) => done(all)));
    const addresses = (found as LookupAddress[]).map(({ address, family }) =>
      family === 6 ? `[${address}]` : address,
    );
    const [authorization] = this.#authorizations;
    return {
      'remote.origin.url': href,
      // For any name, so that it does not matter whether curl reads the host as we do.
      'http.curloptResolve': `*:${port || (protocol === 'https:' ? 443 : 80)}:${addresses.join(',')}`,
      'http.lowSpeedLimit': '1',
      'http.lowSpeedTime': '120',
      ...(authorization && { 'http.extraHeader': `Authorization: ${authorization}` }),
    };
  }

  /** Git follows no redirect and does not tell its target, so this asks again. Hosts redirect renamed repositories. */
  async #followRedirect(signal: AbortSignal): Promise<void> {
    const from = this.#location;
    const [authorization] = this.#authorizations;
    const refs = `${from.href.replace(/\/$/, '')}${REFS_PATH}?service=git-upload-pack`;
    const response = await this.#guard
      .fetch(refs, {
        redirect: 'manual',
        headers: { 'user-agent': 'git/bulkhead', ...(authorization && { authorization }) },
        signal: AbortSignal.any([signal, AbortSignal.timeout(REDIRECT_TIMEOUT_MS)]),
      })
      .catch((cause: unknown) => {
        signal.throwIfAborted();
        return this.#failToReach(cause);
      });
    await response.body?.cancel();
    const to = URL.parse(response.headers.get('location') ?? '/', refs);
    if (!to?.pathname.endsWith(REFS_PATH) || ++this.#redirects > MAX_REDIRECTS) {
      throw new BulkheadError('git_repository_not_found', `${this.url} redirects, but not to a git repository.`);
    }
    if (to.protocol !== 'https:' && to.protocol !== from.protocol) {
      throw new BulkheadError('address_refused', `${this.url} redirects to a URL that is not https.`);
    }
    if (to.origin !== from.origin) this.#authorizations = [];
    this.#location = parseUrl(to.origin + to.pathname.slice(0, -REFS_PATH.length));
  }

  #failToReach(cause: unknown): never {
    if (isErrorOf(cause, 'address_refused')) throw cause;
    throw new BulkheadError('git_remote_error', `The host of ${this.url} could not be found or reached.`, { cause });
  }

  #explain(cause: GitExitError, status: number): Error {
    if (status === 401 || status === 403) {
      const details =
        this.#authorizations.length > 0
          ? 'Check that the token is current and may read the repository.'
          : 'A private repository needs a token, which is not sent on to another host after a redirect.';
      return new BulkheadError('git_auth_failed', `Authentication failed for ${this.url}.`, { details, cause });
    }
    if (
      status === 404 ||
      /not valid: (is this|could not determine)|dumb http|invalid server response/.test(cause.message)
    ) {
      const details = 'Hosts also say this of a private repository that the token cannot read.';
      return new BulkheadError('git_repository_not_found', `No git repository was found at ${this.url}.`, {
        details,
        cause,
      });
    }
    if (status === 0 && !/unable to access|RPC failed/.test(cause.message)) return cause;
    const reason = status
      ? `it answered with HTTP ${status}`
      : /certificate/i.test(cause.message)
        ? 'its certificate is not trusted'
        : 'the connection failed';
    return new BulkheadError('git_remote_error', `Could not use ${this.url}: ${reason}.`, { cause });
  }
}
