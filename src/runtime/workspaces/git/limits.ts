import { BulkheadError } from '../../../protocol/errors.ts';

const MIB = 1024 * 1024;

export const DEFAULT_LIMITS = {
  /** Files, links and folders in the checkout. */
  entries: 200_000,
  /** The checkout's paths together. */
  pathBytes: 32 * MIB,
  /** One file, in the checkout or in the history that is fetched. */
  fileBytes: 100 * MIB,
  checkoutBytes: 2048 * MIB,
  /** One fetch, as git packs it. */
  downloadBytes: 1024 * MIB,
  /** One import, from start to end. */
  timeoutMs: 10 * 60_000,
  /** One tenant's fetches on one server. Each takes processes and disk that no limit of the tenant's counts. */
  atOnce: 8,
  /** All tenants' caches together. */
  cacheBytes: 5120 * MIB,
  /** Each fetch adds a pack to its cache. Past this many they are made into one, without what no ref needs. */
  cachePacks: 20,
  /** How long a cache is kept after its last use. */
  cacheAgeMs: 7 * 24 * 3_600_000,
};

export type GitLimits = typeof DEFAULT_LIMITS;

export const inMib = (bytes: number): string => `${Number((bytes / MIB).toFixed(2))} MiB`;

export const tooLarge = (what: string, details?: string): BulkheadError =>
  new BulkheadError('too_large', `The repository is too large to import: ${what}.`, { details });

export const refused = (why: string, cause?: unknown): BulkheadError =>
  new BulkheadError('git_repository_refused', `The repository cannot be imported: ${why}.`, { cause });
