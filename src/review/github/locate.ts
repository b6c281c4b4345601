import { BulkheadError } from '../../protocol/errors.ts';
import { ask } from '../git/checkout.ts';
import { addressesOf, GITHUB_URL } from './addresses.ts';
import { repositoryPath } from './pulls.ts';

/** A repository on github.com or on an Enterprise Server. */
export interface Hosted {
  serverUrl: string;
  apiUrl: string;
  /** `owner/name`. */
  repository: string;
}

const refusal = (message: string, details?: string) => new BulkheadError('invalid_request', message, { details });

function hosted(server: URL, path: string): Hosted {
  const repository = path.replace(/^\/|(\.git)?\/*$/g, '');
  repositoryPath(repository);
  return { serverUrl: server.origin, apiUrl: addressesOf(server.href).apiUrl, repository };
}

/** From the URL that a repository is cloned from. */
export const locateUrl = (url: string): Hosted => hosted(new URL(url), new URL(url).pathname);

export const cloneUrlOf = ({ serverUrl, repository }: Hosted): string => `${serverUrl}/${repository}.git`;

/** The host comes from the environment alone, so that nothing in a checkout decides where the token goes. */
export async function locateCheckout(folder: string, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Hosted> {
  const server = URL.parse(env.GITHUB_SERVER_URL || GITHUB_URL);
  if (!server?.protocol.startsWith('http')) throw refusal('GITHUB_SERVER_URL must be like https://HOST.');
  let path = env.GITHUB_REPOSITORY;
  if (!path) {
    const remote = (await ask({ folder, env }, ['config', '--get', 'remote.origin.url'], signal)).trim();
    const url = URL.parse(remote.replace(/^([^/:]+):(?!\/\/)/, 'ssh://$1/'));
    if (url?.hostname.toLowerCase() !== server.hostname) {
      const details = 'Set GITHUB_REPOSITORY to owner/name, and for an Enterprise Server also GITHUB_SERVER_URL.';
      throw refusal(`The checkout has no remote "origin" on ${server.hostname}.`, details);
    }
    path = url.pathname;
  }
  return { ...hosted(server, path), ...(env.GITHUB_API_URL && { apiUrl: env.GITHUB_API_URL }) };
}

/** The variable that holds the token. GitHub's own command line reads the same two. */
export function tokenVariable(env: NodeJS.ProcessEnv, option: string): string {
  const name = ['GITHUB_TOKEN', 'GH_TOKEN'].find((one) => env[one]?.trim());
  if (name) return name;
  throw refusal(`${option} needs a token in GITHUB_TOKEN.`);
}
