import { randomBytes } from 'node:crypto';
import type { S3Bucket } from '../../platform/bucket.ts';
import { createLogger } from '../../platform/logger.ts';
import { namesObjects } from '../../runtime/bucket/move.ts';
import { bucketNotSet, connectBucket, notOurBucket } from '../bucket.ts';
import type { Config } from '../config.ts';
import type { Installation } from '../installation.ts';
import { fault, reasonOf, type Report } from './report.ts';

const ADVICE =
  'Check BULKHEAD_BLOB_URL, the AWS_* variables, and that the key may get, put, list and delete. See docs/blob-storage.md.';

export async function checkBucket(
  { bucket: config, env }: Config,
  installation: Installation | undefined,
  report: Report,
  cleanUp: AsyncDisposableStack,
): Promise<void> {
  if (!config && !(installation && (await namesObjects(installation.store)))) return;
  report.hide([env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN]);
  await report.check('bucket', ADVICE, async () => {
    if (!config) throw bucketNotSet();
    const objects = await connectBucket(config, installation?.id ?? 'doctor', createLogger('silent'), cleanUp);
    try {
      await tryEveryRequest(objects.bucket);
    } catch (error) {
      return fault(`${config.url}: ${reasonOf((error as Error).cause ?? error)}`, ADVICE);
    }
    const { count = 0, bytes = 0 } = (await installation?.store.movedBlobs.total()) ?? {};
    if (count > 0 && !(await objects.hasMarker())) throw notOurBucket(objects);
    return `${config.url} can be used. The database names ${count} of its objects, with ${(bytes / 2 ** 20).toFixed(1)} MiB.`;
  });
}

async function tryEveryRequest(bucket: S3Bucket): Promise<void> {
  const [key, written] = [`probe-${randomBytes(8).toString('hex')}`, randomBytes(64)];
  await bucket.put(key, written);
  try {
    if (!(await bucket.get(key, written.length))?.equals(written)) throw new Error('An object read back differently.');
    if (!(await Array.fromAsync(bucket.list(key))).flat().includes(key)) throw new Error('A new object is not listed.');
  } finally {
    await bucket.delete([key]);
  }
  if (await bucket.get(key, 0)) throw new Error('A deleted object is still there.');
}
