import type { BucketError } from '../platform/bucket.ts';
import type { Logger } from '../platform/logger.ts';
import { repeat, type Chore } from '../platform/repeat.ts';
import { DAY_MS, MINUTE_MS } from '../protocol/durations.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { claimBucket, moveBlobsBack, moveBlobsOut, namesObjects, type BucketWork } from '../runtime/bucket/move.ts';
import { sweepObjects } from '../runtime/bucket/sweep.ts';
import { BlobObjects } from '../store/blob-objects.ts';
import type { Store } from '../store/store.ts';
import type { BucketConfig } from './bucket-config.ts';
import type { Installation } from './installation.ts';

const MOVE_EVERY_MS = 1000;
/** A sweep lists the whole bucket, so it runs only a few times in a grace period. */
const SWEEP = { timesInGrace: 8, minMs: 250, maxMs: DAY_MS };

export const bucketNotSet = (): BulkheadError =>
  new BulkheadError(
    'runtime_unavailable',
    "Some of this database's files are in a bucket, but BULKHEAD_BLOB_URL is not set.",
    {
      details: 'Set it as before. docs/blob-storage.md says how to move the files back into the database.',
    },
  );

export const notOurBucket = ({ bucket }: BlobObjects): BulkheadError =>
  new BulkheadError('runtime_unavailable', `This database's files are not in ${bucket.urlOf('')}.`, {
    details: 'Set BULKHEAD_BLOB_URL and the endpoint as before, or copy that whole folder from the earlier bucket.',
  });

/** Makes no request. */
export async function connectBucket(
  { connection }: BucketConfig,
  installation: string,
  logger: Logger,
  cleanUp: AsyncDisposableStack,
): Promise<BlobObjects> {
  const { S3Bucket } = await import('../platform/bucket.ts');
  const bucket = new S3Bucket({ ...connection, prefix: `${connection.prefix}${installation}/` });
  cleanUp.defer(() => bucket.close());
  return new BlobObjects(bucket, logger);
}

/** Lets the store read from the bucket. Refuses a wrong setting, but not an outage, since most work needs no bucket. */
export async function openBucket(
  config: BucketConfig | undefined,
  { id, store }: Pick<Installation, 'id' | 'store'>,
  logger: Logger,
  cleanUp: AsyncDisposableStack,
): Promise<void> {
  if (!config) {
    if (await namesObjects(store)) throw bucketNotSet();
    return;
  }
  const objects = await connectBucket(config, id, logger, cleanUp);
  const isOurs = await claimBucket(store, objects).catch((err: BucketError) => {
    if (!err.isRefusal) return (logger.warn({ err }, `${config.url} cannot be reached; starting without it`), true);
    const { name, message } = err.cause as Error;
    throw new BulkheadError('runtime_unavailable', `${config.url} cannot be used: ${name}: ${message}`, {
      details: 'Check BULKHEAD_BLOB_URL and the AWS_* variables. See docs/blob-storage.md.',
    });
  });
  if (!isOurs) throw notOurBucket(objects);
  store.bucket.objects = objects;
}

/** Moves blobs and sweeps the bucket in the background, until `cleanUp`. */
export function keepBucket(
  { minBytes, graceMs, moveBack }: BucketConfig,
  { store, runner, logger }: { store: Store; runner: string; logger: Logger },
  cleanUp: AsyncDisposableStack,
): void {
  const onOneServer = (pass: (work: BucketWork) => Promise<void>) => async (signal: AbortSignal) => {
    if (await store.transitions.isFirstRunner(runner)) await pass({ store, objects: store.bucket.objects!, signal });
  };
  async function takeBack(work: BucketWork): Promise<void> {
    if (!(await namesObjects(store))) return;
    const lost = await moveBlobsBack(work);
    if (lost > 0) logger.error({ lost }, 'Some blobs are lost, and cannot be moved back into the database');
    else logger.info('Every blob is back in the database');
  }
  const sweepMs = Math.min(Math.max(graceMs / SWEEP.timesInGrace, SWEEP.minMs), SWEEP.maxMs);
  const chores: Chore[] = [
    moveBack
      ? { name: 'move blobs back from the bucket', everyMs: MINUTE_MS, pass: onOneServer(takeBack) }
      : {
          name: 'move blobs to the bucket',
          everyMs: MOVE_EVERY_MS,
          pass: onOneServer((work) => moveBlobsOut(work, minBytes)),
        },
    {
      name: 'sweep the bucket',
      everyMs: sweepMs,
      firstAfterMs: Math.min(sweepMs, 5 * MINUTE_MS),
      pass: onOneServer((work) => sweepObjects(work, graceMs)),
    },
  ];
  for (const chore of chores) cleanUp.adopt(repeat(chore, logger), (repeating) => repeating.stop());
}
