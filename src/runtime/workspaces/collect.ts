import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { clock } from '../../platform/clock.ts';
import type { BlobStore } from '../../store/blob-store.ts';
import type { BlobStatus } from '../../store/garbage.ts';
import type { Store, TenantStore } from '../../store/store.ts';
import { reachableBlobs } from '../../store/trees/reachable.ts';
import { TreeStore } from '../../store/trees/tree-store.ts';

const BLOBS_AT_ONCE = 200;

export interface CollectOptions {
  graceMs: number;
  /** Gives up if the tenant has staged blobs after this time. */
  quietSince?: number;
  treesInUse(tenant: string): string[];
  signal: AbortSignal;
}

/**
 * Deletes the blobs that no tree has needed at any collection for `graceMs`. Storing a blob again starts its grace
 * anew. Returns how many went.
 */
export async function collectBlobs(store: Store, options: CollectOptions): Promise<number> {
  let removed = 0;
  const failures: unknown[] = [];
  for await (const { id } of store.tenants.all()) {
    options.signal.throwIfAborted();
    await collectTenant(store.forTenant(id), options).then(
      (outcome) => (removed += outcome.removed),
      (error: unknown) => failures.push(error),
    );
  }
  if (failures.length > 0) throw new AggregateError(failures, 'Some tenants were left out');
  return removed;
}

export async function collectTenant(
  { tenant, blobs, garbage }: TenantStore,
  options: CollectOptions,
): Promise<{ removed: number; isWhole: boolean }> {
  const { graceMs, quietSince, signal } = options;
  const markedBy = clock.now() - graceMs;
  // Before the roots, so that a blob which comes with a newer root is not taken for garbage.
  const pages: BlobStatus[][] = [];
  for (
    let page = await garbage.blobsAfter('', BLOBS_AT_ONCE);
    page.length > 0;
    page = await garbage.blobsAfter(page.at(-1)!.hash, BLOBS_AT_ONCE)
  ) {
    pages.push(page);
    await yieldToOthers(undefined, { signal });
  }
  const roots = [...options.treesInUse(tenant), ...(await garbage.roots()), ...options.treesInUse(tenant)];
  const patient: BlobStore = {
    ...blobs,
    get: async (hashes) => (await yieldToOthers(undefined, { signal }), blobs.get(hashes)),
  };
  const needed = await reachableBlobs(new TreeStore(patient, { get: () => undefined, set() {} }), roots);

  let removed = 0;
  for (const page of pages) {
    const hashes = (isNeeded: boolean, fits: (since: number | null) => boolean) =>
      page
        .filter(({ hash, unnamedSince }) => needed.has(hash) === isNeeded && fits(unnamedSince))
        .map(({ hash }) => hash);
    await garbage.unmark(hashes(true, (since) => since !== null));
    removed += await garbage.remove(
      hashes(false, (since) => since !== null && since <= markedBy),
      markedBy,
    );
    const unnamed = hashes(false, (since) => since === null);
    if (unnamed.length > 0 && !(await garbage.mark(unnamed, clock.now(), quietSince)))
      return { removed, isWhole: false };
    await yieldToOthers(undefined, { signal });
  }
  return { removed, isWhole: true };
}
