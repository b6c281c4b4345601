import { BulkheadError } from '../protocol/errors.ts';

/** For things that `storageBytes` does not count. Requests that are under way together can pass it, once. */
export function checkCeiling(things: string, count: number, allowed: number): void {
  if (count < allowed) return;
  throw new BulkheadError('limit_exceeded', `A tenant can have at most ${allowed} ${things}.`, {
    details: 'Delete one that is no longer used.',
    meta: { allowed },
  });
}
