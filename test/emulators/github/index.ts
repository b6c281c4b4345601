import { randomBytes } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { startGitServer, type Files, type GitServer } from '../../support/git-server.ts';
import type { Json } from '../../support/scripted-model-dialects.ts';
import { authorize, HOURLY_LIMIT, inSeconds, SecondaryLimit, spend } from './access.ts';
import { checkRoutes } from './checks.ts';
import { commentRoutes } from './comments.ts';
import { pullRoutes } from './pulls.ts';
import { found, Refusal, type Call, type Reply, type Route } from './route.ts';
import { nextId, Pull, Repository, type Account, type Permissions, type PullFields, type Token } from './state.ts';

export const WRITE: Permissions = { contents: 'write', pull_requests: 'write', checks: 'write' };
export const READ: Permissions = { contents: 'read', pull_requests: 'read', checks: 'read' };

export interface Logged {
  /** `METHOD /path`, without `/api/v3`. */
  line: string;
  token: string | undefined;
  body: Json;
  status?: number;
}

const accountRoutes: Route[] = [
  [
    'GET /user',
    'token',
    ({ token }) => {
      if (token.account.type === 'Bot') throw new Refusal(403, 'Resource not accessible by integration');
      return [200, token.account];
    },
  ],
  [
    'POST /api/graphql',
    'token',
    ({ token, body }) =>
      body.query === '{ viewer { databaseId } }'
        ? [200, { data: { viewer: { databaseId: token.account.id } } }]
        : [200, { errors: [{ message: 'The emulator does not know this query.' }] }],
  ],
];

/** GitHub on loopback, laid out like an Enterprise Server: git at `url`, and the API at `apiUrl`. */
export class GitHubEmulator {
  readonly server: GitServer;
  /** Push to it to add endpoints. The first that matches answers. */
  readonly routes = [...accountRoutes, ...pullRoutes, ...commentRoutes, ...checkRoutes];
  readonly tokens = new Map<string, Token>();
  readonly repositories = new Map<string, Repository>();
  readonly requests: Logged[] = [];
  readonly secondaryLimit = new SecondaryLimit();
  /** Sees each API request first. A reply takes the place of the route's. */
  before?: ((request: Logged) => Reply | void | Promise<Reply | void>) | undefined;
  /** Runs once a request has had its effect. `drop` closes the connection in place of answering. */
  after?: ((request: Logged) => 'drop' | void | Promise<'drop' | void>) | undefined;
  readonly #accounts = new Map<string, Account>();

  constructor(server: GitServer) {
    this.server = server;
    server.intercept = (request, response) => {
      const repository = /^\/([^/]+\/[^/]+)\.git\//.exec(request.url!)?.[1];
      if (repository) return this.#refuseGit(repository, request, response);
      void this.#serve(request, response);
      return true;
    };
  }

  get url() {
    return this.server.url;
  }

  get apiUrl() {
    return `${this.url}/api/v3`;
  }

  /** A login that ends with `[bot]` is an App's. */
  account(login: string): Account {
    const account = this.#accounts.get(login) ?? {
      id: nextId(),
      login,
      type: login.endsWith('[bot]') ? 'Bot' : 'User',
    };
    this.#accounts.set(login, account);
    return account;
  }

  issueToken(login = 'github-actions[bot]', permissions = WRITE, rest: Partial<Token> = {}) {
    const account = this.account(login);
    const token = `gh${account.type === 'Bot' ? 's' : 'p'}_${randomBytes(18).toString('hex')}`;
    this.tokens.set(token, { account, permissions, remaining: HOURLY_LIMIT, resetsAt: inSeconds(3600), ...rest });
    return token;
  }

  /** `from` is the files of the first commit, or the repository to fork. */
  createRepository(fullName: string, from: Files | Repository) {
    const repository = new Repository(fullName, this.server.create(fullName));
    if (from instanceof Repository) repository.git.git(['pull', '--quiet', from.git.folder, 'main']);
    else repository.git.commit(from);
    this.repositories.set(fullName, repository);
    return repository;
  }

  /** Commits the files on a new branch of `source`, which may be a fork, and opens a pull request. */
  openPull(repository: Repository, files: Files, fields: Partial<PullFields> = {}) {
    const { source = repository, branch = `change-${nextId()}` } = fields;
    source.commitOn(branch, files);
    const usual = { user: this.account('contributor'), title: 'Change files', body: null, draft: false, base: 'main' };
    return new Pull(repository, { ...usual, ...fields, source, branch });
  }

  close() {
    return this.server.close();
  }

  #authenticate(secret: string | undefined) {
    const token = this.tokens.get(secret ?? '');
    if (token && Date.now() < (token.expiresAt ?? Infinity)) return token;
    throw new Refusal(401, secret ? 'Bad credentials' : 'Requires authentication');
  }

  #refuseGit(name: string, request: IncomingMessage, response: ServerResponse) {
    const basic = /^basic (.+)/i.exec(request.headers.authorization ?? '')?.[1];
    const writes = request.url!.endsWith('git-receive-pack');
    try {
      const repository = this.repositories.get(name);
      const isOpen = !request.headers.authorization && !writes && repository?.isPrivate === false;
      const token = isOpen ? undefined : this.#authenticate(basic && atob(basic).split(':')[1]);
      authorize(token, found(repository), 'contents', writes);
      return false;
    } catch (error) {
      response.writeHead((error as Refusal).reply[0], { 'www-authenticate': 'Basic realm="GitHub"' }).end();
      return true;
    }
  }

  async #serve(request: IncomingMessage, response: ServerResponse) {
    const url = new URL(request.url!, this.url);
    const logged: Logged = {
      line: `${request.method} ${url.pathname.replace(/^\/api\/v3/, '')}`,
      token: /^(?:bearer|token) (.+)/i.exec(request.headers.authorization ?? '')?.[1],
      body: undefined,
    };
    const headers = { 'content-type': 'application/json; charset=utf-8' };
    let reply: Reply;
    try {
      const sent = await text(request);
      logged.body = request.headers['content-type']?.includes('json') && sent ? JSON.parse(sent) : sent;
      this.requests.push(logged);
      reply = (await this.before?.(logged)) ?? this.#answer(request, url, logged, headers);
    } catch (error) {
      reply = error instanceof Refusal ? error.reply : [500, { message: (error as Error).stack }];
    }
    const [status, body, own] = reply;
    logged.status = status;
    if ((await this.after?.(logged)) === 'drop') response.destroy();
    else response.writeHead(status, { ...headers, ...own }).end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  #answer(request: IncomingMessage, url: URL, logged: Logged, headers: Record<string, string>): Reply {
    if (!request.headers['user-agent']) throw new Refusal(403, 'Please make sure your request has a User-Agent header');
    const match = (pattern: string) => new RegExp(`^${pattern}$`).exec(logged.line);
    const [pattern, needs, handle] = found(this.routes.find(([one]) => match(one)));
    const call = { request, url, params: { ...match(pattern)!.groups }, body: logged.body } as Call;
    const { repository, pull } = call.params;
    if (needs !== 'none') spend((call.token = this.#authenticate(logged.token)), headers);
    if (repository) call.repository = found(this.repositories.get(repository));
    if (needs !== 'none' && needs !== 'token') {
      authorize(call.token, call.repository, needs, request.method !== 'GET');
      if (request.method !== 'GET') this.secondaryLimit.count(call.token);
    }
    if (pull) call.pull = found(call.repository.pulls[Number(pull) - 1]);
    return handle(call);
  }
}

/**
 * @example
 * const github = await startGitHub();
 * const pull = github.openPull(github.createRepository('acme/app', { 'a.js': 'old\n' }), { 'a.js': 'new\n' });
 */
export const startGitHub = async () => new GitHubEmulator(await startGitServer());
