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

/** What a blob costs in memory beside its bytes, so that many tiny ones count for something. */
export const BLOB_OVERHEAD_BYTES = 256;

export const costOf = (blob: Uint8Array): number => blob.length + BLOB_OVERHEAD_BYTES;
