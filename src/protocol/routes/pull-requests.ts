import { NewPullRequest, PullRequest } from '../pull-requests.ts';
import { defineRoute } from './route.ts';
import { WORKSPACE_PATH, writesWorkspace } from './workspaces.ts';

export const pullRequestRoutes = {
  createPullRequest: defineRoute({
    ...writesWorkspace,
    method: 'POST',
    path: `${WORKSPACE_PATH}/pull-requests`,
    summary: 'Commit the changes to a new branch on GitHub, and open a pull request. A repeat returns the same one',
    audit: { action: 'pull_request.create', body: ['secret'], reply: ['url', 'commit'] },
    body: NewPullRequest,
    status: 201,
    reply: PullRequest,
  }),
};
