import type { Vault } from '../auth/vault.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { SecretInfo, SecretValue } from '../protocol/tenants.ts';
import type { Store } from '../store/store.ts';
import { checkCeiling } from './ceiling.ts';
import type { Secret } from './policy.ts';

const MAX_SECRETS = 1000;
const FITS_A_HEADER = /^[ -~]{1,8192}$/;
/** A key and its address are set by two requests, in either order. */
const TOGETHER_MINUTES = 10;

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
  async put(tenant: string, name: string, { value, hosts, header }: SecretValue): Promise<SecretInfo> {
    const { secrets } = this.#store.forTenant(tenant);
    const [stored] = await secrets.get([name]);
    if (!stored) checkCeiling('secrets', await secrets.count(), MAX_SECRETS);
    const isBound = hosts === undefined ? stored?.binding : hosts;
    if (isBound && !FITS_A_HEADER.test(value.trim())) {
      const message = 'A secret with hosts goes in a header, so it must be one line of up to 8,192 ASCII characters.';
      throw new BulkheadError('invalid_request', message);
    }
    const sealed = this.#vault.seal(secretPurpose(tenant, name), Buffer.from(value));
    return secrets.put(name, sealed, hosts && { hosts, header });
  }

  /** The same rule for a secret that holds the address to which the server sends others, its `keys`. */
  async checkAddress(tenant: string, name: string, address: string, keys: readonly string[]): Promise<void> {
    const [older] = await this.#store.forTenant(tenant).secrets.setBefore(Date.now() - TOGETHER_MINUTES * 60_000, keys);
    if (!older || (await this.read(tenant, [name])).get(name) === address) return;
    throw new BulkheadError('forbidden', `This would send the stored ${older} to another address.`, {
      details: `Set ${older} again, or delete it, and then set ${name} within ${TOGETHER_MINUTES} minutes.`,
    });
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
