import { z } from 'zod';
import { BulkheadError } from './errors.ts';

const count = z.int().min(0).nullish();

export const Limits = z.strictObject({
  concurrentRuns: count,
  concurrentExecs: count,
  queuedSubmissions: count,
  openStreams: count,
  workspaces: count,
  storageBytes: count,
  requestsPerMinute: count,
  monthlyCostUsd: z.number().min(0).nullish(),
});
export type Limits = z.infer<typeof Limits>;
export type LimitName = keyof Limits;

/** Written into a tenant's record when it is created, so a later change here leaves existing tenants as they are. */
export const DEFAULT_LIMITS = {
  concurrentRuns: 100,
  concurrentExecs: 100,
  queuedSubmissions: 1000,
  openStreams: 1000,
  workspaces: 10_000,
  storageBytes: 10 * 1024 ** 3,
  requestsPerMinute: 12_000,
} as const satisfies Limits;

const LimitUse = z.object({ limit: z.number().nullable().describe('Null if there is none'), used: z.number() });

export const LimitsInUse = z.record(Limits.keyof(), LimitUse);
export type LimitsInUse = z.infer<typeof LimitsInUse>;

/** For a limit that any work which ends makes room under. */
export const RETRY_SOON_MS = 1000;

const REMEDIES: Record<LimitName, string> = {
  concurrentRuns: 'Wait for a run to end.',
  concurrentExecs: 'Wait for a command to end, or stop one that runs in the background.',
  queuedSubmissions: 'Wait for a submission to settle, or abort one.',
  openStreams: 'Close a stream, a WebSocket or a long poll.',
  workspaces: 'Delete a workspace, or a conversation that has one.',
  storageBytes: 'Delete files, workspaces, snapshots or conversations.',
  requestsPerMinute: 'Wait for the next minute to begin.',
  monthlyCostUsd: 'Wait for the next month.',
};

/** Give `retryAfterMs` only if waiting helps: it becomes the `Retry-After` header. */
export const limitExceeded = (limit: LimitName, allowed: number, retryAfterMs?: number, remedy = REMEDIES[limit]) =>
  new BulkheadError('limit_exceeded', `This would pass the tenant's ${limit} limit of ${allowed}.`, {
    details: `${remedy} An admin can raise the limit.`,
    meta: { limit, allowed, retryAfterMs: allowed > 0 || limit === 'queuedSubmissions' ? retryAfterMs : undefined },
  });
