import type { pullRequestRoutes } from '../../protocol/routes/pull-requests.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';
import { targetOf } from './workspaces.ts';

export function pullRequestHandlers({
  store,
  runtime,
  tenants,
  secrets,
  guard,
}: Services): Handlers<keyof typeof pullRequestRoutes> {
  return {
    async createPullRequest(call) {
      const { proposeWorkspace } = await import('../../review/fix/workspace.ts');
      return proposeWorkspace({ store, runtime, policy: tenants, secrets, guard }, targetOf(call), call.body);
    },
  };
}
