import { BulkheadError } from '../../protocol/errors.ts';
import type { Installation, InstallationSettings } from '../../protocol/github-app.ts';
import type { InstallationRow } from '../../store/github-installations.ts';
import type { Store } from '../../store/store.ts';
import type { Audit, Deed } from '../../tenants/audit.ts';
import { installationNotFound } from '../service/access.ts';
import { requestOf } from '../service/records.ts';
import type { Reviews } from '../service/reviews.ts';
import type { GitHubInstallation } from './github-app.ts';

const toInstallation = (row: InstallationRow): Installation => ({
  id: row.id,
  account: row.account,
  boundBy: row.bound_by,
  suspended: row.suspended === 1,
  settings: JSON.parse(row.settings) as InstallationSettings,
  createdAt: row.created_at,
});

const deedOf = (action: string, tenant: string, id: number): Deed => ({
  action: `installation.${action}`,
  actor: { system: 'github' },
  tenant,
  target: String(id),
});

/** The installations of the App that are bound to a tenant. */
export class Installations {
  readonly #store: Store;
  readonly #reviews: Reviews;
  readonly #audit: Audit;

  constructor(store: Store, reviews: Reviews, audit: Audit) {
    this.#store = store;
    this.#reviews = reviews;
    this.#audit = audit;
  }

  async list(tenant: string): Promise<Installation[]> {
    return (await this.#queries(tenant).list()).map(toInstallation);
  }

  async get(tenant: string, id: number): Promise<Installation> {
    return found(await this.#queries(tenant).get(id));
  }

  async configure(tenant: string, id: number, settings: InstallationSettings): Promise<Installation> {
    return found(await this.#queries(tenant).update(id, { settings: JSON.stringify(settings) }));
  }

  /** Only for an installation that the tenant has proved to be theirs. */
  bind(tenant: string, { id, account, boundBy, settings: chosen }: Omit<Installation, 'suspended' | 'createdAt'>) {
    const settings = JSON.stringify(chosen);
    return this.#audit.record({ ...deedOf('bind', tenant, id), details: { account, boundBy } }, async () => {
      await this.#queries(tenant).add({
        id,
        account,
        bound_by: boundBy,
        settings,
        suspended: 0,
        created_at: Date.now(),
      });
      if (await this.#queries(tenant).update(id, { account, settings })) return;
      throw new BulkheadError('installation_taken', `The installation on ${account} is connected to another tenant.`, {
        details: 'That tenant can disconnect it. Or uninstall the App on GitHub, and start again.',
      });
    });
  }

  async unbind(tenant: string, id: number): Promise<void> {
    // In this order, a crash leaves it bound, and the request can be made again.
    await this.#dropReviews(tenant, id, 'The installation of the App was disconnected.');
    if (!(await this.#queries(tenant).delete(id))) throw installationNotFound();
  }

  /** Takes in what GitHub now says of it. */
  async follow(tenant: string, id: number, current: GitHubInstallation | undefined): Promise<void> {
    if (!current) return this.#audit.record(deedOf('unbind', tenant, id), () => this.unbind(tenant, id));
    await this.#queries(tenant).update(id, { account: current.account.login, suspended: current.suspended_at ? 1 : 0 });
    if (current.suspended_at) await this.#dropReviews(tenant, id, 'The installation of the App was suspended.');
  }

  async #dropReviews(tenant: string, id: number, why: string): Promise<void> {
    for (const row of await this.#reviews.unreleased(tenant))
      if (requestOf(row).installation === id) await this.#reviews.drop(row, why);
  }

  #queries(tenant: string) {
    return this.#store.forTenant(tenant).githubInstallations;
  }
}

function found(row: InstallationRow | undefined): Installation {
  if (!row) throw installationNotFound();
  return toInstallation(row);
}
