import { BulkheadError } from '../../protocol/errors.ts';
import type { History } from '../../protocol/messages.ts';
import { UNFINISHED } from '../../protocol/review-jobs.ts';
import type { Job } from '../../runtime/outbox/job.ts';
import type { ConversationKey } from '../../store/schema.ts';
import type { GitHub } from '../github/client.ts';
import { commentsPath, readEarlier, type Comment } from '../github/earlier.ts';
import { safeMarkdown } from '../github/markdown.ts';
import { withoutMarker } from '../github/markers.ts';
import { getPull, mayWrite, pullPath } from '../github/pulls.ts';
import { untrusted } from '../prompts.ts';
import type { Parts } from '../service/parts.ts';
import { mayPass } from '../service/passing.ts';
import { isForReplies, requestOf, reviewersOf, subjectOf } from '../service/records.ts';
import { appMissing } from './github-app.ts';
import { QUESTION_JOB, type Question } from './webhook.ts';

/** Each push can abort the review that a question waits for. */
const MAX_ROUNDS = 5;
const LATEST_MESSAGES = 20;

interface ThreadComment extends Comment {
  path?: string;
  diff_hunk?: string;
}

/** As on GitHub, a name in code is no mention. Nor is one in a quotation, which was addressed by someone else. */
export function mentions(text: string, slug: string): boolean {
  const own = text.replaceAll(/```[^]*?(```|$)|`[^`\n]*`/g, ' ').replaceAll(/^ *>.*/gm, '');
  const names = own.matchAll(/(?<![\w/@])@([\w-]+)(?![\w/-])/g);
  return names.some(([, name]) => name!.toLowerCase() === slug.toLowerCase());
}

/** Of a thread, only its first comment is shown, and as data: anyone may have written the others, or that one. */
const promptFor = ({ author, text }: Question, first: ThreadComment | undefined): string =>
  [
    `${author}, who has write access to the repository, asks you the question at the end. Answer it briefly, in ` +
      'Markdown. Your last message is posted on the pull request. Do not call submit_review.',
    first &&
      `It is in a thread that began as follows. ${untrusted(first.path, first.diff_hunk, withoutMarker(first.body))}`,
    text,
  ]
    .filter(Boolean)
    .join('\n\n');

const apology = (type: string): string => `I could not answer this (\`${type}\`).`;

/** What the model said after its last tool call. */
async function ask({ runtime }: Parts, key: ConversationKey, body: string, { payload, signal }: Job<Question>) {
  const { conversations } = runtime;
  let submissionId: string;
  try {
    ({ submissionId } = await conversations.send(key, { kind: 'user', body, idempotencyKey: `comment ${payload.id}` }));
  } catch (error) {
    if (!(error instanceof BulkheadError) || mayPass(error)) throw error;
    // The thread's first comment has been edited since an earlier attempt.
    if (error.type !== 'submission_conflict') return apology(error.type);
    submissionId = error.meta!.submissionId as string;
  }
  await conversations.idle(key, signal);
  const { fields, pages } = await conversations.history(key, { limit: LATEST_MESSAGES });
  const { error } = (fields as History).settlements.find((one) => one.submissionId === submissionId)!;
  if (error) return apology(error.type);
  const parts = (await Array.fromAsync(pages))
    .flat()
    .flatMap((message) => (message.submissionId === submissionId && message.role === 'assistant' ? message.parts : []));
  const last = parts.at(-1);
  return (last?.type === 'text' && safeMarkdown(last.text).trim()) || apology('result_unavailable');
}

/**
 * If the head has no review yet, or there is no reviewer to ask, has the pull request reviewed and puts the question
 * behind that in the lane. False if there is no need, or a review has not helped.
 */
async function waitForReview(parts: Parts, github: GitHub, { tenant, payload }: Job<Question>, hasReviewer: boolean) {
  const { installation, pullRequest, id, round } = payload;
  const { state, head } = await getPull(github, pullRequest);
  // A second review of one head would read only what is new, or could repeat the first in other words.
  const post = state === 'open' && (await readEarlier(github, pullRequest))?.head !== head.sha;
  if (hasReviewer && !post) return false;

  const lane = subjectOf(pullRequest);
  const keyAt = (at: number) => `comment ${id} ${at}`;
  const before = await parts.store.forTenant(tenant).reviews.withKey(keyAt(round - 1));
  if (round === MAX_ROUNDS || (before && before.state !== 'aborted' && requestOf(before).post === post)) return false;
  if (!(await parts.reviews.unreleased(tenant, lane)).some((row) => UNFINISHED.includes(row.state))) {
    const { model, budget, failOn } = (await parts.installations.get(tenant, installation)).settings;
    const request = { installation, pullRequest, post, asked: true, model, budget, failOn };
    await parts.reviews.start(tenant, request, { head: head.sha, idempotency_key: keyAt(round) });
  }
  const again = { ...payload, round: round + 1 };
  await parts.runtime.outbox.add(tenant, { kind: QUESTION_JOB, key: keyAt(round), lane, payload: again });
  return true;
}

/** Answers a comment in its thread, from the conversation of the latest review. */
export async function answerQuestion(parts: Parts, job: Job<Question>): Promise<void> {
  const { tenant, payload: question, signal } = job;
  const { pullRequest, thread, author } = question;
  if (!parts.app) throw appMissing();
  const isMention = mentions(question.text, (await parts.app.profile(signal)).slug);
  if (!isMention && (thread ?? question.id) === question.id) return;
  const github = parts.access.github(tenant, question, { pull_requests: 'write' }, signal);
  if (!(await mayWrite(github, pullRequest.repository, author))) return;

  const path = thread ? `${pullPath(pullRequest)}/comments` : commentsPath(pullRequest);
  const [account, comments] = [await github.accountId(), await github.list<ThreadComment>(path)];
  const first = comments.find(({ id }) => id === thread);
  if (!isMention && first?.user?.id !== account) return;
  const marker = `<!-- bulkhead:reply ${question.id} -->\n\n`;
  if (comments.some(({ user, body }) => user?.id === account && body.startsWith(marker))) return;

  const reviews = await parts.reviews.unreleased(tenant, subjectOf(pullRequest));
  const reviewers = reviews
    .filter((row) => row.state === 'completed' && isForReplies(requestOf(row)))
    .flatMap(reviewersOf);
  const reviewer = reviewers.find(({ paths }) => paths.includes(first?.path ?? '')) ?? reviewers[0];
  if (await waitForReview(parts, github, job, reviewer !== undefined)) return;
  const answer = reviewer
    ? await ask(parts, reviewer.key, promptFor(question, first), job)
    : apology('review_not_found');
  if (thread) await github.request('POST', `${path}/${thread}/replies`, { body: marker + answer });
  else await github.request('POST', path, { body: `${marker}@${author}\n\n${answer}` });
}
