import type { LimitName } from '../../protocol/limits.ts';
import type { Store } from '../../store/store.ts';

export interface Terms {
  /** Changes with the limit, and when a deleted tenant's id is given out again. */
  id: string;
  /** Infinite if there is none. */
  limit: number;
}

export async function termsOf(store: Store, tenant: string, name: LimitName): Promise<Terms> {
  const record = await store.tenants.cached(tenant);
  const limit = record?.limits[name] ?? Infinity;
  return { id: `${record?.createdAt} ${limit}`, limit };
}
