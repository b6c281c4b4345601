import { setTimeout as sleep } from 'node:timers/promises';
import { isErrorOf } from '../../protocol/errors.ts';

/** A write that GitHub gave up answering may still take effect, so the next attempt waits before it looks. */
const PAUSES_MS = [2000, 15_000];

/** Starts `work` again while GitHub is unavailable. It must look at what is there before it writes. */
export async function persistently<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (const pauseMs of PAUSES_MS) {
    try {
      return await work();
    } catch (error) {
      if (!isErrorOf(error, 'github_unavailable')) throw error;
      await sleep(pauseMs, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }
  return work();
}
