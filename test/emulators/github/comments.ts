import { faultOfAnchors, type Anchor } from './diff.ts';
import { checkBody, found, paged, PULL, Refusal, REPO, type Call, type Reply, type Route } from './route.ts';
import { nextId } from './state.ts';

const unprocessable = (reason: string) => new Refusal(422, 'Unprocessable Entity', [reason]);

/** A review is made whole or not at all. */
function createReview({ pull, token, body: given }: Call): Reply {
  const { commit_id = pull.head, event, body } = given;
  const comments: (Anchor & { body: string })[] = given.comments ?? [];
  if (event === 'COMMENT' || event === 'REQUEST_CHANGES') checkBody('PullRequestReview', body);
  const commits = pull.repository.git.git(['rev-list', `${pull.baseSha}..${pull.head}`]).split('\n');
  if (!commits.includes(commit_id)) throw unprocessable('The commitOID is not part of the pull request');
  for (const comment of comments) checkBody('PullRequestReviewComment', comment.body);
  const fault = faultOfAnchors(pull, commit_id, comments);
  if (fault) throw unprocessable(fault);

  const id = nextId();
  const state = event === 'COMMENT' ? 'COMMENTED' : (event ?? 'PENDING');
  const html_url = `${pull.htmlUrl}#pullrequestreview-${id}`;
  pull.reviews.push({ id, user: token.account, body, state, commit_id, html_url });
  for (const { body: text, ...anchor } of comments) {
    const original = { original_commit_id: commit_id, original_line: anchor.line };
    pull.addReviewComment(token.account, text, { ...anchor, ...original, commit_id, pull_request_review_id: id });
  }
  return [200, pull.reviews.at(-1)];
}

function reply({ pull, token, params, body }: Call): Reply {
  const parent = found(pull.reviewComments.find(({ id }) => id === Number(params.id)));
  if (parent.in_reply_to_id) throw unprocessable('Replies to replies are not supported');
  const text = checkBody('PullRequestReviewComment', body.body);
  return [201, pull.addReviewComment(token.account, text, { ...parent, in_reply_to_id: parent.id })];
}

/** Write access lets a token edit anyone's comment. */
const edit =
  (list: 'comments' | 'reviewComments') =>
  ({ repository, params, body }: Call): Reply => {
    const comment = found(repository.pulls.flatMap((pull) => pull[list]).find(({ id }) => id === Number(params.id)));
    comment.body = checkBody('Comment', body.body);
    return [200, comment];
  };

export const commentRoutes: Route[] = [
  [`GET ${REPO}/issues/${PULL}/comments`, 'pull_requests', (call) => paged(call, call.pull.comments)],
  [
    `POST ${REPO}/issues/${PULL}/comments`,
    'pull_requests',
    ({ pull, token, body }) => [201, pull.addComment(token.account, checkBody('IssueComment', body.body))],
  ],
  [`PATCH ${REPO}/issues/comments/(?<id>\\d+)`, 'pull_requests', edit('comments')],
  [`GET ${REPO}/pulls/${PULL}/reviews`, 'pull_requests', (call) => paged(call, call.pull.reviews)],
  [`POST ${REPO}/pulls/${PULL}/reviews`, 'pull_requests', createReview],
  [`GET ${REPO}/pulls/${PULL}/comments`, 'pull_requests', (call) => paged(call, call.pull.reviewComments)],
  [`POST ${REPO}/pulls/${PULL}/comments/(?<id>\\d+)/replies`, 'pull_requests', reply],
  [`PATCH ${REPO}/pulls/comments/(?<id>\\d+)`, 'pull_requests', edit('reviewComments')],
];
