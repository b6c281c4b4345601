import { randomBytes } from 'node:crypto';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { isErrorOf } from '../../protocol/errors.ts';
import { wrongBucket, type BlobObjects, type MovedBlob } from '../../store/blob-objects.ts';
import type { Store } from '../../store/store.ts';

const BATCH = { rows: 256, bytes: 16 * 1024 * 1024 };

export interface BucketWork {
  store: Store;
  objects: BlobObjects;
  signal: AbortSignal;
}

/** Whether the bucket holds this installation's objects. Any bucket becomes that one while the database names none. */
export async function claimBucket(store: Store, objects: BlobObjects): Promise<boolean> {
  // Before the marker is looked for, since another server writes that and then moves blobs.
  const isInUse = await namesObjects(store);
  if (await objects.hasMarker()) return true;
  if (!isInUse) await objects.putMarker();
  return !isInUse;
}

export const namesObjects = async (store: Store): Promise<boolean> => (await store.movedBlobs.after('', 1)).length > 0;

function firstBatch<Blob extends { bytes: number }>(blobs: Blob[]): Blob[] {
  let bytes = 0;
  return blobs.filter((blob, index) => (bytes += blob.bytes) <= BATCH.bytes || index === 0);
}

/** Moves every blob of at least `minBytes` to the bucket. Several servers can do so at once, and crash at any point. */
export async function moveBlobsOut(work: BucketWork, minBytes: number): Promise<void> {
  const { store, objects, signal } = work;
  for (;;) {
    const largest = await store.movedBlobs.largestKept(BATCH.rows);
    const batch = firstBatch(largest.filter(({ bytes }) => bytes > 0 && bytes >= minBytes));
    if (batch.length === 0) return;
    if (!(await claimBucket(store, objects))) throw wrongBucket();
    const blobs = batch.map((blob) => ({ ...blob, object: randomBytes(16).toString('hex') }));
    for (const [tenant, own] of Map.groupBy(blobs, (blob) => blob.tenant)) {
      // Its rows are about to go.
      if (await store.transitions.isSealed(tenant)) return;
      await upload(work, tenant, own);
    }
    await yieldToOthers(undefined, { signal });
  }
}

async function upload({ store, objects, signal }: BucketWork, tenant: string, blobs: MovedBlob[]): Promise<void> {
  const rows = store.forTenant(tenant).objects;
  await rows.announce(blobs);
  try {
    const uploaded: MovedBlob[] = [];
    await objects.bucket.several(blobs, async (blob) => {
      const data = await rows.keptData(blob.hash);
      if (!data) return;
      await objects.write(blob, data, signal);
      uploaded.push(blob);
    });
    if (uploaded.length > 0) await objects.delete(await rows.name(uploaded), signal);
  } finally {
    // Or each try during an outage would leave its marks. The sweep finds any objects that did arrive.
    await rows.withdraw(blobs);
  }
}

/** Copies every object back into its row, and returns how many it could not because they are lost. */
export async function moveBlobsBack({ store, objects, signal }: BucketWork): Promise<number> {
  let lost = 0;
  const after = async (object: string) => firstBatch(await store.movedBlobs.after(object, BATCH.rows));
  for (let batch = await after(''); batch.length > 0; batch = await after(batch.at(-1)!.object)) {
    const read = await objects.bucket.several(batch, (blob) =>
      objects.read(blob).then(
        (data) => [{ ...blob, data }],
        (error: unknown) => (isErrorOf(error, 'file_lost') ? (lost++, []) : Promise.reject(error)),
      ),
    );
    for (const [tenant, own] of Map.groupBy(read.flat(), (blob) => blob.tenant))
      await store.forTenant(tenant).objects.takeBack(own);
    await yieldToOthers(undefined, { signal });
  }
  return lost;
}
