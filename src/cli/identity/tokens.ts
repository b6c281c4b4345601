import { decodeJwt, type JWTPayload } from 'jose';
import { tokenIdOf } from '../../auth/outside-claims.ts';
import type { Client } from '../../client/index.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { API_KEY_PREFIX, type Narrowing } from '../../protocol/identity.ts';
import { parseTime } from '../time.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { pairsOf, printItem, timeOf } from '../table.ts';
import { grantOf, printToken, type GrantOptions } from './grant.ts';

export interface RevokeOptions extends CommonOptions {
  owner?: string;
  all?: true;
  keepKeys?: true;
  before?: string;
  tenant?: string;
  admin?: boolean;
}

export async function whoami(client: Client, options: CommonOptions): Promise<void> {
  await printItem(
    await client.call('getOwnToken', {}),
    {
      Tenant: ({ tenant }) => tenant ?? '(admin)',
      Token: ({ tokenId }) => tokenId,
      Key: ({ keyId }) => keyId,
      Issuer: ({ issuer }) => issuer,
      Subject: ({ subject }) => subject,
      'Narrowed to': ({ narrowing }) => narrowing && pairsOf(narrowing),
      Scopes: ({ scopes }) => scopes.join(' '),
      Expires: ({ expiresAt }) => timeOf(expiresAt),
    },
    options,
  );
}

export async function delegate(client: Client, options: GrantOptions & Narrowing): Promise<void> {
  const { owner, agent, conversation, workspace } = options;
  const body = { owner, agent, conversation, workspace, ...grantOf(options) };
  await printToken(await client.call('createToken', { body }), options);
}

function claimsOf(token: string): JWTPayload | undefined {
  try {
    return decodeJwt(token);
  } catch {
    return undefined;
  }
}

/** The server cannot know whose an id is, so it would say "revoked" of one that it has filed under the wrong tenant. */
async function idOf(client: Client, given: string, { tenant, admin }: RevokeOptions): Promise<string> {
  const token = given.replace(/^Bearer +/i, '').trim();
  if (token.startsWith(API_KEY_PREFIX))
    throw new BulkheadError('invalid_request', 'This is an API key. Use `bulkhead key revoke`.');
  const claims = claimsOf(token);
  if (!claims) return token;
  if (claims.iss?.startsWith('bulkhead:')) {
    const whose = claims.admin ? null : String(claims.tenant);
    if (whose !== (admin ? null : (tenant ?? (await client.call('getOwnToken', {})).tenant))) {
      const [owner, option] = whose === null ? ['an admin', '--admin'] : [`the tenant ${whose}`, `--tenant ${whose}`];
      throw new BulkheadError('invalid_request', `This token is of ${owner}. An admin revokes it with ${option}.`);
    }
  }
  return tokenIdOf(token, claims);
}

export async function revoke(client: Client, token: string | undefined, options: RevokeOptions): Promise<void> {
  const { owner, all, keepKeys, tenant, admin, json } = options;
  if ([token, owner, all].filter((given) => given !== undefined).length !== 1)
    throw new BulkheadError('invalid_request', 'Say what to revoke: a token, --owner ID or --all.');
  const before = parseTime(options.before, '--before');
  const body = { tokenId: token && (await idOf(client, token, options)), owner, all, keepKeys, before };
  if (tenant !== undefined) await client.call('revokeTenantTokens', { params: { tenant }, body });
  else await client.call(admin ? 'revokeAdminTokens' : 'revokeTokens', { body });
  await (json ? printJson({ ...body, revoked: true }) : print(['Revoked.']));
}
