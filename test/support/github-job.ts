import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { GitHubEmulator } from '../emulators/github/index.ts';
import type { Pull } from '../emulators/github/state.ts';
import { GIT_ENV } from './git-server.ts';

/** A checkout of one commit with no history and no credentials, as a CI runner makes it. */
export function checkOut(parent: string, { repository }: Pick<Pull, 'repository'>, ref: string) {
  const folder = join(mkdtempSync(join(parent, 'job-')), 'checkout');
  mkdirSync(folder);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: folder, env: GIT_ENV, stdio: 'pipe' }).toString();
  git('init', '--quiet', '--initial-branch=main');
  git('remote', 'add', 'origin', repository.git.url);
  // Not over HTTP, since the server is in this process, which waits for git.
  git('fetch', '--quiet', '--depth=1', `file://${repository.git.folder}`, ref);
  git('reset', '--quiet', '--hard', 'FETCH_HEAD');
  return { folder, git };
}

/** The folder and the variables of a GitHub Actions job for a pull request. It has no token yet. */
export function actionsJob(hub: GitHubEmulator, parent: string, pull: Pull, event = 'pull_request_target') {
  const { folder } = checkOut(parent, pull, event === 'pull_request' ? pull.makeMergeRef() : 'main');
  const env = {
    GITHUB_ACTIONS: 'true',
    GITHUB_EVENT_NAME: event,
    GITHUB_EVENT_PATH: join(folder, '../event.json'),
    GITHUB_STEP_SUMMARY: join(folder, '../summary.md'),
    GITHUB_SERVER_URL: hub.url,
    GITHUB_API_URL: hub.apiUrl,
    GITHUB_REPOSITORY: pull.repository.fullName,
  };
  writeFileSync(env.GITHUB_EVENT_PATH, JSON.stringify({ pull_request: pull.json() }));
  return { folder, env };
}
