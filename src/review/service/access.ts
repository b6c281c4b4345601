import type { AddressGuard } from '../../platform/address-guard.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Store } from '../../store/store.ts';
import { secretFor, type TenantPolicy } from '../../tenants/policy.ts';
import { appMissing, type GitHubApp, type Permissions } from '../app/github-app.ts';
import { GITHUB_API_URL } from '../github/addresses.ts';
import { GitHub } from '../github/client.ts';
import type { RemoteSource } from '../types.ts';
import type { PullTarget, StoredRequest } from './records.ts';

/** An installation's token lasts an hour. */
const TOKEN_USED_FOR_MS = 45 * 60_000;

export interface AccessOptions {
  store: Store;
  policy: TenantPolicy;
  guard: AddressGuard;
  app: GitHubApp | undefined;
}

export const installationNotFound = (): BulkheadError =>
  new BulkheadError('installation_not_found', 'This tenant has no such installation of the GitHub App.', {
    details: '`bulkhead github connect` connects one.',
  });

/** How a tenant reaches a repository. Tokens are made for one step of one job, and are kept in memory only. */
export class Access {
  readonly #options: AccessOptions;

  constructor(options: AccessOptions) {
    this.#options = options;
  }

  /** Throws unless the tenant has the means. Resolves with the installation, if the means is the App. */
  async check(tenant: string, { git, pullRequest }: StoredRequest, signal: AbortSignal): Promise<number | undefined> {
    const { store, policy, app } = this.#options;
    const secret = (git ?? pullRequest)?.secret;
    if (secret) await secretFor(policy, tenant, secret, git?.url ?? pullRequest?.apiUrl ?? GITHUB_API_URL);
    if (secret || !pullRequest) return undefined;
    if (!app) throw appMissing();
    const own = await store.forTenant(tenant).githubInstallations.list();
    const found = own.length > 0 ? await app.installationOn(pullRequest.repository, signal) : undefined;
    if (!found || !own.some(({ id }) => id === found.id)) throw installationNotFound();
    return found.id;
  }

  async gitSource(
    tenant: string,
    { url, secret }: { url: string; secret?: string | undefined },
  ): Promise<RemoteSource> {
    return { url, token: secret && (await secretFor(this.#options.policy, tenant, secret, url)) };
  }

  async pullSource(tenant: string, target: PullTarget, url: string, signal: AbortSignal): Promise<RemoteSource> {
    const { secret } = target.pullRequest;
    if (secret) return this.gitSource(tenant, { url, secret });
    return { url, token: await this.#appTokens(tenant, target, { contents: 'read' }, signal)() };
  }

  /** A rate limit makes it throw, so that the job waits in the database. */
  github(tenant: string, target: PullTarget, permissions: Permissions, signal: AbortSignal): GitHub {
    const { policy, guard, app } = this.#options;
    const { secret, apiUrl = GITHUB_API_URL } = target.pullRequest;
    const means = secret
      ? { apiUrl, token: () => secretFor(policy, tenant, secret, apiUrl) }
      : { apiUrl: app?.config.apiUrl, token: this.#appTokens(tenant, target, permissions, signal) };
    return new GitHub({ ...means, fetch: guard.fetch.bind(guard), signal, maxWaitMs: 0 });
  }

  /** For ending a check run, which has to work after disconnecting too, unless another tenant has taken over. */
  async forLastCheck(tenant: string, target: PullTarget, signal: AbortSignal): Promise<GitHub> {
    const { store, guard, app } = this.#options;
    const { installation, pullRequest } = target;
    const permissions = { checks: 'write' } as const;
    if (!app || installation === undefined || (await store.findGitHubInstallation(installation)))
      return this.github(tenant, target, permissions, signal);
    const token = await app.mintToken(installation, pullRequest.repository, permissions, signal);
    return new GitHub({ apiUrl: app.config.apiUrl, token, fetch: guard.fetch.bind(guard), signal, maxWaitMs: 0 });
  }

  /** Checks the binding before each request, so that unbinding stops a job on any server. */
  #appTokens(tenant: string, { installation, pullRequest }: PullTarget, permissions: Permissions, signal: AbortSignal) {
    const { store, app } = this.#options;
    const installations = store.forTenant(tenant).githubInstallations;
    let [token, usedUntil] = ['', 0];
    return async (): Promise<string> => {
      if (!app) throw appMissing();
      const bound = await installations.get(installation!);
      if (!bound) throw installationNotFound();
      if (Date.now() < usedUntil) return token;
      token = await app.mintToken(bound.id, pullRequest.repository, permissions, signal);
      usedUntil = Date.now() + TOKEN_USED_FOR_MS;
      // GitHub gives a suspended installation no token, so the word that it is back was lost.
      if (bound.suspended) await installations.update(bound.id, { suspended: 0 });
      return token;
    };
  }
}
