import { clock } from '../../platform/clock.ts';
import { isSweepHeld } from '../workspaces/sweep.ts';
import type { BucketWork } from './move.ts';

/**
 * Deletes the objects that no row has named for `graceMs`. Their age does not count: a backup from just before an old
 * object's row was deleted still needs it.
 */
export async function sweepObjects({ store, objects, signal }: BucketWork, graceMs: number): Promise<void> {
  const markedBy = clock.now() - graceMs;
  for await (const [tenant, names] of objects.list(signal)) {
    if (await isSweepHeld(store)) return;
    const isDeleted = await store.transitions.isSealed(tenant);
    await objects.delete(isDeleted ? names : await store.forTenant(tenant).objects.expired(names, markedBy), signal);
  }
  // What is left of these marks stands for uploads that never arrived.
  await store.movedBlobs.forgetLoose(markedBy);
}

/** Call once the tenant's rows are gone, since from then on an upload that is under way deletes its own object. */
export async function eraseObjects({ store, objects, signal }: BucketWork, tenant: string): Promise<void> {
  for await (const [, names] of objects.list(signal, tenant)) {
    // After the listing, so that a server which is late deletes nothing of a new tenant of that id.
    if (!(await store.transitions.isSealed(tenant))) return;
    await objects.delete(names, signal);
  }
}
