import type { Vault } from '../auth/vault.ts';
import type { SecretInfo, SecretValue } from '../protocol/tenants.ts';
import type { Store } from '../store/store.ts';
import type { Secret } from './policy.ts';

export const secretPurpose = (tenant: string, name: string): string => `secret ${tenant}/${name}`;

/** Tenants' secrets, encrypted at rest. */
export class Secrets {
  readonly #store: Store;
  readonly #vault: Vault;

  constructor(store: Store, vault: Vault) {
    this.#store = store;
    this.#vault = vault;
  }

  /** A binding changes only together with the value, or whoever may set secrets could have a stored one sent anywhere. */
  put(tenant: string, name: string, { value, hosts, header }: SecretValue): Promise<SecretInfo> {
    const sealed = this.#vault.seal(secretPurpose(tenant, name), Buffer.from(value));
    return this.#store.forTenant(tenant).secrets.put(name, sealed, hosts && { hosts, header });
  }

  /** Those of `names` that are set. The caller has to honour their bindings. */
  async open(tenant: string, names: readonly string[]): Promise<Map<string, Secret>> {
    const rows = names.length === 0 ? [] : await this.#store.forTenant(tenant).secrets.get(names);
    return new Map(
      rows.map(({ name, sealed, binding }) => [
        name,
        { value: this.#vault.open(secretPurpose(tenant, name), sealed).toString(), binding },
      ]),
    );
  }

  /** The values of those of `names` that are set and bound to no hosts. */
  async read(tenant: string, names: readonly string[]): Promise<Map<string, string>> {
    const secrets = [...(await this.open(tenant, names))];
    return new Map(secrets.flatMap(([name, { value, binding }]) => (binding ? [] : [[name, value]])));
  }
}
