import { randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { fitsDomain, type Cloud, type EmulatedSandbox } from '../shared/cloud.ts';
import { sendJson, type Exchange, type Route } from '../shared/http.ts';
import { fail } from './replies.ts';

interface Secret {
  id: string;
  account: string;
  name: string;
  value: string;
  hosts?: string[];
  placeholder: string;
}

type Mounts = Record<string, string>[];
type Authorized = (handle: (exchange: Exchange, account: string) => unknown) => (exchange: Exchange) => unknown;

const PAGE_SIZE = 2;

/** The organisations' vaults, and the proxy that puts their values in place of placeholders. */
export function vaults(cloud: Cloud, authorized: Authorized) {
  const secrets = new Map<string, Secret>();
  const of = (account: string) => [...secrets.values()].filter((secret) => secret.account === account);
  const shown = ({ value: _value, ...rest }: Secret) => rest;

  /** Returns false if a secret is missing. */
  function mount(sandbox: EmulatedSandbox, mounts: Mounts) {
    const names = mounts.flatMap((one) => Object.values(one));
    const mounted = () => of(sandbox.account).filter(({ name }) => names.includes(name));
    sandbox.proxy = (domain, headers) => {
      const usable = mounted().filter(({ hosts }) => !hosts || hosts.some((host) => fitsDomain(host, domain)));
      const fill = (text: string) =>
        usable.reduce((filled, { placeholder, value }) => filled.replaceAll(placeholder, value), text);
      return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, fill(value)]));
    };
    return mounted().length === names.length;
  }

  const byId = (handle: (exchange: Exchange, secret: Secret) => unknown) =>
    authorized((exchange, account) => {
      const secret = of(account).find(({ id }) => id === exchange.params[0]);
      return secret ? handle(exchange, secret) : fail(exchange.response, 404, 'Secret not found');
    });

  const create = authorized(async ({ request, response }, account) => {
    const body = (await json(request)) as Secret;
    if (!/^[a-zA-Z_][\w-]*$/.test(body.name)) return fail(response, 400, 'Invalid name');
    if (of(account).some(({ name }) => name === body.name)) return fail(response, 409, 'The name is taken');
    const secret = { ...body, account, id: randomUUID(), placeholder: `dtn_secret_${randomUUID()}` };
    secrets.set(secret.id, secret);
    sendJson(response, 201, shown(secret));
  });

  const list = authorized(({ response, url: { searchParams } }, account) => {
    const all = of(account).filter(({ name }) => name.includes(searchParams.get('name') ?? ''));
    const end = Number(searchParams.get('cursor')) + PAGE_SIZE;
    const items = all.slice(end - PAGE_SIZE, end).map(shown);
    sendJson(response, 200, { items, total: all.length, nextCursor: end < all.length ? String(end) : null });
  });

  const update = byId(async ({ request, response }, secret) =>
    sendJson(response, 200, shown(Object.assign(secret, await json(request)))),
  );

  const remount = authorized(async ({ request, response, params }, account) => {
    const sandbox = cloud.sandboxes(account).find(({ id }) => id === params[0]);
    if (!sandbox) return fail(response, 404, 'Sandbox not found');
    // One that started without secrets has no proxy, and nothing says so.
    const mounts = ((await json(request)) as { secrets: Mounts }).secrets;
    if (sandbox.proxy && !mount(sandbox, mounts)) return fail(response, 400, 'Secret not found');
    sendJson(response, 200, { id: sandbox.id, name: sandbox.name, labels: sandbox.tags, state: 'started' });
  });

  const routes: Route[] = [
    ['POST /api/secret', 'other', create],
    ['GET /api/secret/paginated', 'other', list],
    ['PATCH /api/secret/([^/]+)', 'other', update],
    [
      'DELETE /api/secret/([^/]+)',
      'other',
      byId(({ response }, { id }) => (secrets.delete(id), sendJson(response, 204))),
    ],
    ['PUT /api/sandbox/([^/]+)/secrets', 'other', remount],
  ];
  return { secrets, mount, routes };
}
