import type { Tenant } from '../protocol/tenants.ts';
import type { Store } from '../store/store.ts';
import { checkActive } from '../tenants/tenants.ts';
import { signingKeysOf, unauthorized, type Caller } from './caller.ts';
import { subjectsOf } from './revocations.ts';

/** An issuer's binding is deleted with its tenant. A token from before tenants could be deleted has only its `iat`. */
function isFor({ tenantCreatedAt, issuer, issuedAt }: Caller, { createdAt }: Tenant): boolean {
  if (tenantCreatedAt !== undefined) return tenantCreatedAt === createdAt;
  return issuer !== undefined || issuedAt + 1000 > createdAt;
}

/**
 * Reads what the database says of some callers, all of one tenant or all admins. The function that it returns throws
 * for one that has been revoked, or whose tenant, issuer or signing key no longer stands behind it.
 */
export async function readStanding(store: Store, callers: readonly Caller[]): Promise<(caller: Caller) => void> {
  const id = callers[0]!.tenant;
  const subjects = new Set(callers.flatMap((caller) => [...subjectsOf(caller).keys()]));
  const [tenant, revocations, signingKeys, bindings] = await Promise.all([
    id === undefined ? undefined : store.tenants.get(id),
    store.revocations.find(id ?? '', [...subjects]),
    callers.some(({ signingKey }) => signingKey) ? store.installation.signingKeys() : [],
    callers.some(({ binding }) => binding) ? store.issuers.bindingIds(id!) : ([] as string[]),
  ]);
  const revokedUpTo = new Map(revocations.map(({ subject, up_to }) => [subject, up_to]));

  return (caller) => {
    const { binding } = caller;
    if (id !== undefined && !(tenant && isFor(caller, tenant)))
      throw unauthorized("The token's tenant no longer exists.");
    for (const [subject, issuedAt] of subjectsOf(caller))
      if (issuedAt <= (revokedUpTo.get(subject) ?? -Infinity)) throw unauthorized('The token has been revoked.');
    if (!signingKeysOf(caller).every((needed) => signingKeys.some((key) => key.id === needed)))
      throw unauthorized('The key that signed the token, or its parent, has been retired.');
    if (binding && !bindings.includes(binding)) throw unauthorized("The trust in the token's issuer has changed.");
    if (tenant) checkActive(tenant);
  };
}
