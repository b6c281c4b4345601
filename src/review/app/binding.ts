import { hash, randomBytes } from 'node:crypto';
import { clock } from '../../platform/clock.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { ConnectLink, InstallationSettings } from '../../protocol/github-app.ts';
import type { Store } from '../../store/store.ts';
import type { GitHub } from '../github/client.ts';
import { isRefusal } from '../github/errors.ts';
import type { Account, GitHubApp, GitHubInstallation } from './github-app.ts';
import type { Installations } from './installations.ts';

const STEP_MS = 30 * 60_000;

/** What a tenant asked for. */
interface Wish {
  tenant: string;
  settings: InstallationSettings;
}

/** What a GitHub user has proved to own. */
interface Proof extends Wish {
  user: string;
  installations: { id: number; account: string }[];
}

interface Steps {
  'GitHub link': Wish;
  'GitHub proof': Proof;
}

export interface Offer extends Proof {
  /** Only the browser that gave the proof sees this. */
  ticket: string;
  /** Leads back here. */
  installUrl: string;
}

/** GitHub lists an installation for anyone who can read one of its repositories, which is not enough to give them all. */
async function owns(github: GitHub, user: Account, { account }: GitHubInstallation): Promise<boolean> {
  if (account.type !== 'Organization') return account.id === user.id;
  try {
    const path = `/user/memberships/orgs/${encodeURIComponent(account.login)}`;
    const { state, role } = await github.request<{ state: string; role: string }>('GET', path);
    return state === 'active' && role === 'admin';
  } catch (error) {
    if (isRefusal(error, 403, 404)) return false;
    throw error;
  }
}

/**
 * Binds an installation to a tenant, in three steps that each use up a secret from the one before. The tenant gets a
 * link; GitHub says who opened it, and so what they own; and they confirm. Without that last step, one click on a link
 * from a stranger would hand the stranger's tenant their repositories.
 */
export class Binding {
  readonly #store: Store;
  readonly #app: GitHubApp;
  readonly #installations: Installations;

  constructor(store: Store, app: GitHubApp, installations: Installations) {
    this.#installations = installations;
    this.#store = store;
    this.#app = app;
  }

  async link(wish: Wish): Promise<ConnectLink> {
    const { webUrl, clientId } = this.#app.config;
    const query = new URLSearchParams({ client_id: clientId, state: await this.#issue('GitHub link', wish) });
    return { url: `${webUrl}/login/oauth/authorize?${query.toString()}`, expiresAt: clock.now() + STEP_MS };
  }

  /** The `installation_id` that GitHub may add to the address proves nothing, and is never read. */
  async offer(state: string, code: string | undefined, signal: AbortSignal): Promise<Offer> {
    const wish = await this.#redeem('GitHub link', state);
    if (!code) throw new BulkheadError('forbidden', 'GitHub did not say who you are, so nothing was connected.');
    const github = await this.#app.asUser(code, signal);
    const user = await github.request<Account>('GET', '/user');
    const proof: Proof = { ...wish, user: user.login, installations: [] };
    for (const one of await github.list<GitHubInstallation>('/user/installations', 'installations'))
      if (await owns(github, user, one)) proof.installations.push({ id: one.id, account: one.account.login });
    const { html_url } = await this.#app.profile(signal);
    const installUrl = `${html_url}/installations/new?state=${await this.#issue('GitHub link', wish)}`;
    return { ...proof, installUrl, ticket: await this.#issue('GitHub proof', proof) };
  }

  async bind(ticket: string, id: number): Promise<{ tenant: string; account: string }> {
    const { tenant, settings, user, installations } = await this.#redeem('GitHub proof', ticket);
    const account = installations.find((one) => one.id === id)?.account;
    if (!account) throw new BulkheadError('forbidden', `${user} does not own this installation.`);
    await this.#installations.bind(tenant, { id, account, boundBy: user, settings });
    return { tenant, account };
  }

  async #issue<Step extends keyof Steps>(target: Step, value: Steps[Step]): Promise<string> {
    const secret = randomBytes(32).toString('base64url');
    const expires_at = clock.now() + STEP_MS;
    await this.#store.tickets.add({
      tenant: value.tenant,
      hash: hash('sha256', secret),
      target,
      caller: JSON.stringify(value),
      expires_at,
    });
    return secret;
  }

  async #redeem<Step extends keyof Steps>(target: Step, secret: string): Promise<Steps[Step]> {
    const found = await this.#store.tickets.take(hash('sha256', secret));
    if (found?.target === target && found.expires_at > clock.now()) return JSON.parse(found.caller) as Steps[Step];
    throw new BulkheadError('forbidden', 'This link has been used, has expired, or did not come from this server.', {
      details: 'To connect an installation, run `bulkhead github connect` and open the link that it prints.',
    });
  }
}
