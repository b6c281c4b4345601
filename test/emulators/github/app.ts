import { createHmac, generateKeyPairSync, randomBytes, randomUUID, verify } from 'node:crypto';
import { appManifest } from '../../../src/review/app/manifest.ts';
import type { GitHubEmulator } from './index.ts';
import { found, paged, Refusal, REPO, type Call, type Reply, type Route } from './route.ts';
import { nextId, type Pull, type Repository } from './state.ts';

const HOUR_MS = 3_600_000;
/** Every App gets the first, and one that may write checks gets the others. */
const UNASKED_EVENTS = ['installation', 'check_run', 'check_suite'];
const secret = () => randomBytes(20).toString('hex');

export interface Installation {
  id: number;
  account: { id: number; login: string; type: 'User' | 'Organization' };
  suspended_at: string | null;
  /** Each user who can read one of its repositories, with their role in the organization. */
  people: Record<string, 'admin' | 'member' | 'collaborator'>;
  /** Every token that was made for it. */
  tokens: string[];
}

export interface Delivery {
  event: string;
  body: string;
}

/** A GitHub App's registration, installations and webhooks, and the flow in which a user authorizes it. */
export class AppEmulator {
  readonly id = nextId();
  readonly slug = 'bulkhead-test';
  readonly login = `${this.slug}[bot]`;
  readonly clientId = `Iv1.${nextId()}`;
  readonly clientSecret = secret();
  readonly webhookSecret = secret();
  readonly keys = generateKeyPairSync('rsa', { modulusLength: 2048 });
  readonly pem = this.keys.privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
  readonly installations = new Map<number, Installation>();
  /** By `owner/name login`. Anyone else can at most read. */
  readonly collaborators = new Map<string, 'admin' | 'write' | 'read'>();
  /** As it was registered. */
  manifest!: ReturnType<typeof appManifest>;
  readonly #hub: GitHubEmulator;
  /** Whom each unused code stands for. */
  readonly #codes = new Map<string, string>();

  constructor(hub: GitHubEmulator) {
    this.#hub = hub;
    hub.routes.push(...this.#appRoutes(), ...this.#userRoutes(), ...this.#registrationRoutes());
  }

  get env() {
    return {
      BULKHEAD_GITHUB_URL: this.#hub.url,
      BULKHEAD_GITHUB_APP_ID: String(this.id),
      BULKHEAD_GITHUB_CLIENT_ID: this.clientId,
      BULKHEAD_GITHUB_CLIENT_SECRET: this.clientSecret,
      BULKHEAD_GITHUB_WEBHOOK_SECRET: this.webhookSecret,
      BULKHEAD_GITHUB_PRIVATE_KEY: this.pem,
      BULKHEAD_ALLOW_PRIVATE_HOSTS: this.#hub.server.host,
    };
  }

  registerFor(publicUrl: string) {
    this.manifest = appManifest({ publicUrl, redirectUrl: publicUrl, isPublic: true });
  }

  /** On all repositories of an organization with these people, or else of a user. */
  install(login: string, people?: Installation['people']) {
    const account = { id: this.#hub.account(login).id, login, type: people ? 'Organization' : 'User' } as const;
    const installation = {
      id: nextId(),
      account,
      suspended_at: null,
      people: people ?? { [login]: 'admin' },
      tokens: [],
    };
    this.installations.set(installation.id, installation as Installation);
    return installation as Installation;
  }

  suspend(installation: Installation, isSuspended = true) {
    installation.suspended_at = isSuspended ? new Date().toISOString() : null;
    if (isSuspended) for (const token of installation.tokens) this.#hub.tokens.delete(token);
    return this.installationEvent(installation, isSuspended ? 'suspend' : 'unsuspend');
  }

  uninstall(installation: Installation) {
    this.suspend(installation);
    this.installations.delete(installation.id);
    return this.installationEvent(installation, 'deleted');
  }

  /** Where GitHub sends the browser of `login`, who has opened an authorization or installation link and agreed. */
  authorize(link: string, login: string, more: Record<string, string> = {}) {
    const { pathname, searchParams } = new URL(link);
    const isAuthorization = pathname === '/login/oauth/authorize' && searchParams.get('client_id') === this.clientId;
    if (!isAuthorization && pathname !== `/github-apps/${this.slug}/installations/new`) throw new Refusal(404, link);
    const code = secret();
    this.#codes.set(code, login);
    const query = new URLSearchParams({ code, state: searchParams.get('state')!, ...more });
    return `${this.manifest.callback_urls[0]}?${query.toString()}`;
  }

  installationEvent({ id, account, suspended_at }: Installation, action: string): Delivery {
    return { event: 'installation', body: JSON.stringify({ action, installation: { id, account, suspended_at } }) };
  }

  /** As things stand now. It can be delivered later, and more than once. */
  pullEvent(pull: Pull, action: string, changes?: object) {
    const fields = { action, number: pull.number, pull_request: pull.json(), changes };
    return this.#event('pull_request', pull.repository, fields);
  }

  rerunEvent(repository: Repository) {
    return this.#event('check_run', repository, { action: 'rerequested', check_run: repository.checkRuns.at(-1) });
  }

  commentEvent(pull: Pull, comment: object) {
    const [event, place] =
      'path' in comment
        ? ['pull_request_review_comment', { pull_request: pull.json() }]
        : ['issue_comment', { issue: { number: pull.number, pull_request: { html_url: pull.htmlUrl } } }];
    return this.#event(event, pull.repository, { action: 'created', comment, ...place });
  }

  async deliver(
    { event, body }: Delivery,
    headers: Record<string, string> = {},
    url = this.manifest.hook_attributes.url,
  ) {
    if (![...UNASKED_EVENTS, ...this.manifest.default_events].includes(event))
      throw new Error(`Not subscribed to ${event}`);
    const response = await fetch(url, {
      method: 'POST',
      body,
      headers: {
        'content-type': 'application/json',
        'x-github-event': event,
        'x-github-delivery': randomUUID(),
        'x-hub-signature-256': `sha256=${createHmac('sha256', this.webhookSecret).update(body).digest('hex')}`,
        ...headers,
      },
      // GitHub waits no longer.
      signal: AbortSignal.timeout(10_000),
    });
    return { status: response.status, ...(await response.json()) };
  }

  #event(event: string, repository: Repository, fields: object): Delivery {
    const installation = { id: found(this.#installationOn(repository)).id };
    return { event, body: JSON.stringify({ ...fields, repository: repository.json(), installation }) };
  }

  #installationOn({ fullName }: Repository) {
    return this.installations.values().find(({ account }) => fullName.startsWith(`${account.login}/`));
  }

  #checkJwt({ request }: Call) {
    const [head = '', claims = '', signature = ''] =
      /^Bearer (.*)/.exec(request.headers.authorization ?? '')?.[1]?.split('.') ?? [];
    if (!verify('sha256', Buffer.from(`${head}.${claims}`), this.keys.publicKey, Buffer.from(signature, 'base64url')))
      throw new Refusal(401, 'A JSON web token could not be decoded');
    const [{ alg }, { iss, iat, exp }] = [head, claims].map((part) =>
      JSON.parse(Buffer.from(part, 'base64url').toString()),
    );
    const now = Date.now() / 1000;
    if (alg !== 'RS256' || ![String(this.id), this.clientId].includes(String(iss)))
      throw new Refusal(401, 'Bad issuer');
    if (!Number.isInteger(iat) || iat > now) throw new Refusal(401, "'iat' must be an integer, and in the past");
    if (!Number.isInteger(exp) || exp <= now || exp > now + 600)
      throw new Refusal(401, "'exp' is past, or too far ahead");
  }

  #mint({ params, body }: Call): Reply {
    const installation = found(this.installations.get(Number(params.id)));
    if (installation.suspended_at) throw new Refusal(403, 'This installation has been suspended');
    const granted = this.manifest.default_permissions;
    const permissions = { metadata: 'read', ...(body.permissions ?? granted) };
    if (Object.entries(permissions).some(([name, level]) => ![level, 'write'].includes(granted[name])))
      throw new Refusal(422, 'The permissions requested are not granted to this installation.');
    const own = [...this.#hub.repositories.values()].filter((one) => this.#installationOn(one) === installation);
    const repositories =
      body.repositories?.map((name) => `${installation.account.login}/${name}`) ?? own.map((one) => one.fullName);
    if (repositories.some((name) => !own.some((one) => one.fullName === name)))
      throw new Refusal(422, 'There is at least one repository that does not exist or is not accessible.');
    const expiresAt = Date.now() + HOUR_MS;
    const token = this.#hub.issueToken(this.login, permissions, { repositories, expiresAt });
    installation.tokens.push(token);
    return [201, { token, expires_at: new Date(expiresAt).toISOString(), permissions }];
  }

  #appRoutes(): Route[] {
    const asApp = (pattern: string, handle: Route[2]): Route => [
      pattern,
      'none',
      (call) => (this.#checkJwt(call), handle(call)),
    ];
    const shown = ({ id, account, suspended_at }: Installation): Reply => [200, { id, account, suspended_at }];
    return [
      asApp('GET /app', () => [200, this.#profile()]),
      asApp('GET /app/installations/(?<id>\\d+)', ({ params }) =>
        shown(found(this.installations.get(Number(params.id)))),
      ),
      asApp(`GET ${REPO}/installation`, ({ repository }) => shown(found(this.#installationOn(repository)))),
      asApp('POST /app/installations/(?<id>\\d+)/access_tokens', (call) => this.#mint(call)),
      [
        `GET ${REPO}/collaborators/(?<login>[^/]+)/permission`,
        'metadata',
        ({ repository: { fullName, isPrivate }, params }) => [
          200,
          { permission: this.collaborators.get(`${fullName} ${params.login}`) ?? (isPrivate ? 'none' : 'read') },
        ],
      ],
    ];
  }

  #profile() {
    return { id: this.id, slug: this.slug, html_url: `${this.#hub.url}/github-apps/${this.slug}` };
  }

  #exchangeCode({ request, body }: Call): Reply {
    const { client_id, client_secret, code = '' } = Object.fromEntries(new URLSearchParams(body));
    const login = this.#codes.get(code);
    const answer =
      client_id !== this.clientId || client_secret !== this.clientSecret
        ? { error: 'incorrect_client_credentials' }
        : this.#codes.delete(code)
          ? { access_token: this.#hub.issueToken(login, {}), token_type: 'bearer' }
          : { error: 'bad_verification_code' };
    return [
      200,
      request.headers.accept === 'application/json' ? answer : new URLSearchParams(answer as never).toString(),
    ];
  }

  #userRoutes(): Route[] {
    const visibleTo = ({ token }: Call) =>
      [...this.installations.values()].filter(({ people }) => people[token.account.login]);
    return [
      ['POST /login/oauth/access_token', 'none', (call) => this.#exchangeCode(call)],
      [
        'GET /user/installations',
        'token',
        (call) =>
          paged(
            call,
            visibleTo(call).map(({ id, account }) => ({ id, account })),
            'installations',
          ),
      ],
      [
        'GET /user/memberships/orgs/(?<org>[^/]+)',
        'token',
        (call) => {
          if (!this.manifest.default_permissions.members)
            throw new Refusal(403, 'Resource not accessible by integration');
          const role = found(visibleTo(call).find(({ account }) => account.login === call.params.org)).people[
            call.token.account.login
          ];
          return role === 'collaborator' ? [404, { message: 'Not Found' }] : [200, { state: 'active', role }];
        },
      ],
    ];
  }

  #registrationRoutes(): Route[] {
    let code: string | undefined;
    return [
      [
        'POST (/organizations/[^/]+)?/settings/apps/new',
        'none',
        ({ url, body }) => {
          const manifest = JSON.parse(new URLSearchParams(body).get('manifest')!);
          if (!manifest.url || !manifest.hook_attributes?.url || !manifest.redirect_url)
            throw new Refusal(422, 'Invalid manifest');
          this.manifest = manifest;
          return [
            302,
            '',
            { location: `${manifest.redirect_url}?code=${(code = secret())}&state=${url.searchParams.get('state')}` },
          ];
        },
      ],
      [
        'POST /app-manifests/(?<code>\\w+)/conversions',
        'none',
        ({ params }) => {
          if (params.code !== code) throw new Refusal(404, 'Not Found');
          code = undefined;
          const { clientId: client_id, clientSecret: client_secret, webhookSecret: webhook_secret, pem } = this;
          return [201, { ...this.#profile(), client_id, client_secret, webhook_secret, pem }];
        },
      ],
    ];
  }
}
