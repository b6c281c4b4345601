import { isErrorOf, type ErrorBody } from '../../protocol/errors.ts';
import type { Job } from '../../runtime/outbox/job.ts';
import { abortReview, conversationsOf } from '../conversations.ts';
import { setCheck } from '../github/check.ts';
import type { Parts } from './parts.ts';
import { requestOf, targetOf } from './records.ts';

/** Deletes a review's conversations and workspaces, and ends the check run of one that did not get to post. */
export async function releaseReview(parts: Parts, { tenant, payload: id, signal }: Job<string>): Promise<void> {
  const { reviews } = parts.store.forTenant(tenant);
  const row = await reviews.get(id);
  if (!row) return;
  await abortReview(parts, tenant, id);
  for (const key of (await conversationsOf(parts, tenant, id)).reverse()) {
    await parts.runtime.conversations.delete(key, signal).catch((error: unknown) => {
      if (!isErrorOf(error, 'stream_not_found')) throw error;
    });
  }
  await reviews.update(id, [row.state], { released: 1, conversations: '[]' });

  const { pullRequest, post } = requestOf(row);
  // One that was aborted in the queue never began a check run. One that failed there still has to say so.
  const wasSeen = row.state === 'failed' || row.pinned !== null || row.report !== null;
  if (!post || !row.error || !row.head || !wasSeen) return;
  // One that was queued behind it has had its turn first, and the check run is now that one's.
  if ((await reviews.repeatsOf(row)).some((later) => requestOf(later).post)) return;
  // The repository may be public, and the error's words are for the tenant alone.
  const summary = `\`${(JSON.parse(row.error) as ErrorBody).type}\`. \`GET /v1/reviews/${id}\` has the reason.`;
  const check =
    row.state === 'failed'
      ? ({ conclusion: 'failure', title: 'The review failed', summary } as const)
      : ({ conclusion: 'cancelled', title: 'The review was aborted', summary } as const);
  const github = await parts.access.forLastCheck(tenant, targetOf(row), signal);
  await setCheck(github, pullRequest!, row.head, check);
}
