import { limitExceeded, RETRY_SOON_MS } from '../../protocol/limits.ts';
import type { Change } from '../../store/change.ts';
import { addLoad, loadOf, queuedOf } from '../../store/tally.ts';
import type { Sender } from './admission.ts';

/** Call last in the write that admits a message, when it is known whether that starts at once. */
export function checkLimits(change: Change, sender: Sender | undefined): void {
  const { limits, others, refusal } = change.account;
  const load = loadOf(change.conversation);
  addLoad(load, others, 1);
  const allowed = limits.queuedSubmissions ?? Infinity;
  // Workflows that fill the queue must still be able to start their agents.
  if (queuedOf(load, limits) > allowed * (sender ? 2 : 1))
    throw limitExceeded('queuedSubmissions', allowed, RETRY_SOON_MS);
  const full = refusal({ bytes: change.textBytes() });
  if (full) throw full;
}
