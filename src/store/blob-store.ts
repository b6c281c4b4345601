import { hash } from 'node:crypto';

/** Blobs by the hex SHA-256 of their bytes. */
export type Blobs = Map<string, Buffer>;

/** No blob of file content is larger, so that no row, message or hash holds up the event loop. */
export const MAX_BLOB_BYTES = 1024 * 1024;

export const hashOf = (bytes: Uint8Array): string => hash('sha256', bytes);

export class MissingBlobError extends Error {
  constructor(hash: string) {
    super(`Blob ${hash} is missing`);
  }
}

/** One tenant's immutable, content-addressed blobs. */
export interface BlobStore {
  /** Resolves in the order asked, and rejects with a `MissingBlobError` if one is missing. The buffers may be shared: do not change them. */
  get(hashes: readonly string[]): Promise<Buffer[]>;
  /** Durable once it resolves. */
  put(blobs: Blobs): Promise<void>;
  /** Says that blobs which were put a while ago are about to be named. Rejects if there is no room for them. */
  keep?(hashes: readonly string[]): Promise<void>;
}

const HASH_LENGTH = 64;

/** Drops these tenants' entries from a cache whose keys are a hash and then the tenant. */
export function forgetIn(
  cache: { keys(): Iterable<string>; delete(key: string): unknown },
  tenants: ReadonlySet<string>,
): void {
  for (const key of Array.from(cache.keys())) if (tenants.has(key.slice(HASH_LENGTH))) cache.delete(key);
}
