import { UNFINISHED } from '../../protocol/review-jobs.ts';
import type { Job } from '../../runtime/outbox/job.ts';
import type { GitHub } from '../github/client.ts';
import { GitHubError } from '../github/errors.ts';
import { getPull, mayWrite, type Pull } from '../github/pulls.ts';
import type { Parts } from '../service/parts.ts';
import { requestOf, subjectOf } from '../service/records.ts';
import { OUTDATED } from '../service/reviews.ts';
import type { PullEvent } from './webhook.ts';

/** For how many attempts the API may be behind a webhook, before its word is taken. */
const MAX_WAITS = 4;

/** Anyone can open a pull request on a public repository. A bot's own branch takes the right to push. */
async function isFromStranger(github: GitHub, { user, base, head }: Pull): Promise<boolean> {
  if (base.repo.private || (user?.type === 'Bot' && head.repo?.full_name === base.repo.full_name)) return false;
  return !user || !(await mayWrite(github, base.repo.full_name, user.login));
}

/**
 * Brings the reviews of a pull request in line with what GitHub says of it now. The event is only the occasion, so
 * neither the order of deliveries nor a lost one matters.
 */
export async function followPull(
  parts: Parts,
  { tenant, key, payload, failures, signal }: Job<PullEvent>,
): Promise<void> {
  const { access, reviews, installations } = parts;
  const { installation, pullRequest, updatedAt, isRerun, isRetargeted } = payload;
  const github = access.github(tenant, payload, { pull_requests: 'read' }, signal);
  const pull = await getPull(github, pullRequest);
  if (updatedAt && Date.parse(pull.updated_at) < Date.parse(updatedAt) && failures < MAX_WAITS)
    throw new GitHubError('github_unavailable', "GitHub's API does not show the event's change yet.", {});

  const head = pull.head.sha;
  const all = await reviews.unreleased(tenant, subjectOf(pullRequest));
  const own = all.filter((row) => requestOf(row).installation === installation);
  for (const row of own) {
    if (pull.state === 'closed') await reviews.drop(row, 'The pull request was closed.');
    else if (UNFINISHED.includes(row.state) && (row.head ?? head) !== head) await reviews.drop(row, OUTDATED);
  }

  if (pull.state === 'closed') return;
  const { drafts, forks, ...choices } = (await installations.get(tenant, installation)).settings;
  const latest = own.find((row) => requestOf(row).post);
  const state = latest?.head === head ? latest.state : undefined;
  // One that has begun stays with its base, and posts nothing on another.
  const isCovered = state === 'queued' || (state && UNFINISHED.includes(state) && !isRetargeted);
  if (isCovered || (state === 'completed' && !isRerun && !isRetargeted)) return;
  if (!isRerun && ((pull.draft && !drafts) || (!forks && (await isFromStranger(github, pull))))) return;
  await reviews.start(
    tenant,
    { installation, pullRequest, post: true, ...choices },
    { head, idempotency_key: `event ${key}` },
  );
}
