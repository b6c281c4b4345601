import { clock } from '../../platform/clock.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Change } from '../../store/change.ts';
import type { ConversationRow } from '../../store/schema.ts';
import { toPublicError } from '../../store/storage-error.ts';

// The changes that a lease makes to a conversation's row, all inside a group commit.

export const hasWork = (row: ConversationRow): boolean => row.admitted > row.settled;

export const isAborted = (row: ConversationRow): boolean => row.aborted > row.settled;

/** Ends a run without settling it. Its submission goes on under the next lease. */
export const leaseLost = (cause?: unknown): BulkheadError =>
  new BulkheadError('lease_lost', 'This server no longer runs the conversation.', { cause });

export function claim(row: ConversationRow, runner: string): void {
  row.runner = runner;
  // So that a tenant with no free slot can still abort.
  row.aside = isAborted(row) ? 'aborting' : null;
  row.epoch++;
  if (row.waiting_since !== null) row.started_at! += Math.max(0, clock.now() - row.waiting_since);
  row.waiting_since = row.waiting_until = null;
  row.attempts++;
  row.started_at ??= clock.now();
}

/** The row, if the lease of this epoch still holds. */
export function fenced(change: Change, lease: Pick<ConversationRow, 'uid' | 'epoch'>): ConversationRow {
  const row = change.conversation;
  if (row?.uid !== lease.uid || row.epoch !== lease.epoch || row.runner === null) throw leaseLost();
  row.updated_at = clock.now();
  return row;
}

/** Moves on to the next submission, which goes to the end of the tenant's line. */
export function advance(row: ConversationRow): void {
  row.settled++;
  row.attempts = 0;
  row.started_at = null;
  row.runner = null;
  row.queued_at = clock.now();
}

/** An orderly handover does not use up an attempt. */
export function release(row: ConversationRow): void {
  row.runner = null;
  row.attempts--;
}

/** Waiting for an answer holds no lease, and uses up neither an attempt nor time. */
export function park(row: ConversationRow, until: number): void {
  release(row);
  row.waiting_since = clock.now();
  row.waiting_until = until;
}

/** Makes a conversation that waits due. */
export function wake(row: ConversationRow): void {
  if (row.waiting_until !== null) row.waiting_until = 0;
}

/** Whether it needs nothing but a runner and a slot. */
export const isInLine = (row: ConversationRow): boolean =>
  hasWork(row) && row.runner === null && (row.waiting_until ?? 0) <= clock.now();

/** Whether the database failed in a way that passes, and says nothing about the submission. */
export function isOutage(error: unknown): boolean {
  if (!error || error instanceof BulkheadError) return false;
  const { type } = toPublicError(error);
  return type === 'storage_full' || type === 'runtime_unavailable';
}
