import { changedFiles, patchOf, wholeDiff } from './diff.ts';
import { checkBody, invalid, paged, PULL, REPO, type Call, type Reply, type Route } from './route.ts';
import { Pull } from './state.ts';

const MAX_LISTED_FILES = 3000;
const MAX_TITLE_LENGTH = 256;

function create({ repository, token, body: { title, body, head, base, draft = false } }: Call): Reply {
  const refuse = (field: string, message: string) => invalid('PullRequest', field, message);
  const branch = String(head).replace(/^.*:/, '');
  if (!title?.trim()) throw refuse('title', 'title is missing');
  if (title.length > MAX_TITLE_LENGTH) throw refuse('title', 'title is too long (maximum is 256 characters)');
  if (body) checkBody('PullRequest', body);
  if (!repository.tip(branch)) throw refuse('head', 'head is invalid');
  if (!repository.tip(base)) throw refuse('base', 'base is invalid');
  if (
    repository.pulls.some(({ state, fields }) => state === 'open' && fields.branch === branch && fields.base === base)
  )
    throw refuse('head', `A pull request already exists for ${head}.`);
  if (repository.git.git(['rev-list', '--count', `refs/heads/${base}..refs/heads/${branch}`]) === '0')
    throw refuse('head', `No commits between ${base} and ${branch}`);
  const fields = { user: token.account, title, body: body ?? null, draft, base, branch, source: repository };
  return [201, new Pull(repository, fields).json()];
}

function list(call: Call): Reply {
  const { state = 'open', head, base } = Object.fromEntries(call.url.searchParams);
  const pulls = call.repository.pulls
    .map((pull) => pull.json())
    .filter((pull) => [pull.state, 'all'].includes(state) && (!base || pull.base.ref === base))
    // Without an owner, GitHub ignores the filter.
    .filter((pull) => !head?.includes(':') || head === `${pull.head.repo.owner.login}:${pull.head.ref}`);
  return paged(call, pulls.toReversed());
}

function listFiles(call: Call): Reply {
  const [status, page, headers] = paged(call, changedFiles(call.pull).slice(0, MAX_LISTED_FILES));
  const files = page as ReturnType<typeof changedFiles>;
  return [status, files.map((file) => ({ ...file, patch: patchOf(call.pull, file) || undefined })), headers];
}

export const pullRoutes: Route[] = [
  [`GET ${REPO}`, 'metadata', ({ repository }) => [200, repository.json()]],
  [`GET ${REPO}/pulls`, 'pull_requests', list],
  [`POST ${REPO}/pulls`, 'pull_requests', create],
  [
    `GET ${REPO}/pulls/${PULL}`,
    'pull_requests',
    ({ request, pull }) => [200, request.headers.accept?.endsWith('.diff') ? wholeDiff(pull) : pull.json()],
  ],
  [`GET ${REPO}/pulls/${PULL}/files`, 'pull_requests', listFiles],
];
