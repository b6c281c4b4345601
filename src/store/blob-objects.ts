import type { S3Bucket } from '../platform/bucket.ts';
import type { Logger } from '../platform/logger.ts';
import { BulkheadError, isErrorOf } from '../protocol/errors.ts';
import { hashOf } from './blob-store.ts';

/** One upload of a blob. `object` is random, so a deletion can never hit a later upload of the same bytes. */
export interface ObjectName {
  tenant: string;
  hash: string;
  object: string;
}

export interface MovedBlob extends ObjectName {
  bytes: number;
}

const MARKER = 'installation';
const MARKER_TEXT = Buffer.from('The files of a Bulkhead installation are here. Its servers look for this object.\n');
const FOLDER = 'blobs/';
const KEY = /^blobs\/(?<tenant>[^/]+)\/(?<hash>[0-9a-f]{64})\.(?<object>[0-9a-f]{32})$/;

const keyOf = ({ tenant, hash, object }: ObjectName): string => `${FOLDER}${tenant}/${hash}.${object}`;

/** The bytes of blobs, in the part of a bucket that belongs to this installation. */
export class BlobObjects {
  readonly bucket: S3Bucket;
  readonly #logger: Logger;

  constructor(bucket: S3Bucket, logger: Logger) {
    this.bucket = bucket;
    this.#logger = logger;
  }

  async hasMarker(): Promise<boolean> {
    return (await this.bucket.get(MARKER, MARKER_TEXT.length)) !== undefined;
  }

  putMarker(): Promise<void> {
    return this.bucket.put(MARKER, MARKER_TEXT);
  }

  /** Rejects with `file_lost` only if the right bucket answers, and lacks the bytes. */
  async read(blob: MovedBlob): Promise<Buffer> {
    const data = await this.bucket.get(keyOf(blob), blob.bytes);
    if (data && hashOf(data) === blob.hash) return data;
    const object = this.bucket.urlOf(keyOf(blob));
    if (!(await this.hasMarker())) throw wrongBucket(new Error(`${this.bucket.urlOf(MARKER)} is missing`));
    const problem = data ? 'damaged' : 'missing';
    this.#logger.error({ tenant: blob.tenant, object }, `An object in the bucket is ${problem}`);
    throw new BulkheadError('file_lost', `The stored content of a file or folder is ${problem}.`, {
      details: "Delete it and write it again, or ask the operator to restore it. The server's log names the object.",
    });
  }

  write(name: ObjectName, data: Uint8Array, signal: AbortSignal): Promise<void> {
    return this.bucket.put(keyOf(name), data, signal);
  }

  delete(names: ObjectName[], signal: AbortSignal): Promise<void> {
    return this.bucket.delete(names.map(keyOf), signal);
  }

  /** One tenant's objects or everyone's, in groups of one tenant's. Leaves out keys that we would not have made. */
  async *list(signal: AbortSignal, tenant?: string): AsyncGenerator<[tenant: string, names: ObjectName[]]> {
    for await (const keys of this.bucket.list(tenant === undefined ? FOLDER : `${FOLDER}${tenant}/`, signal)) {
      const names = keys.flatMap((key) => (KEY.exec(key)?.groups as ObjectName | undefined) ?? []);
      yield* Map.groupBy(names, (name) => name.tenant);
    }
  }
}

/** Set once the installation's id is known, since the keys hold it. */
export interface BucketLink {
  objects?: BlobObjects;
}

export async function readMoved(
  { objects }: BucketLink,
  blobs: MovedBlob[],
  onLost: (hash: string) => Promise<unknown>,
): Promise<Buffer[]> {
  if (!objects) throw wrongBucket();
  return objects.bucket.several(blobs, (blob) =>
    objects.read(blob).catch(async (error: unknown) => {
      if (isErrorOf(error, 'file_lost')) await onLost(blob.hash);
      throw error;
    }),
  );
}

export const wrongBucket = (cause?: Error): BulkheadError =>
  new BulkheadError('runtime_unavailable', 'This server is not set up for the store that holds the files.', {
    details: 'The operator has to check BULKHEAD_BLOB_URL.',
    cause,
  });
