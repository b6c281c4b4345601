import { decodeJwt } from 'jose';
import { z } from 'zod';
import { tokenIdOf } from '../../auth/outside-claims.ts';
import type { Client } from '../../client/index.ts';
import { validate } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Narrowing } from '../../protocol/identity.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { pairsOf, printItem, timeOf } from '../table.ts';
import { grantOf, printToken, type GrantOptions } from './grant.ts';

export interface RevokeOptions extends CommonOptions {
  owner?: string;
  all?: true;
  before?: string;
  tenant?: string;
  admin?: boolean;
}

const Moment = z.iso
  .datetime({ offset: true, error: 'must be a time with its zone, such as 2027-01-04T12:00Z' })
  .transform((text) => Date.parse(text));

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

function idOf(tokenOrId: string): string {
  try {
    return tokenIdOf(tokenOrId, decodeJwt(tokenOrId));
  } catch {
    return tokenOrId;
  }
}

export async function revoke(client: Client, token: string | undefined, options: RevokeOptions): Promise<void> {
  const { owner, all, tenant, admin, json } = options;
  if ([token, owner, all].filter((given) => given !== undefined).length !== 1)
    throw new BulkheadError('invalid_request', 'Say what to revoke: a token, --owner ID or --all.');
  const body = {
    tokenId: token && idOf(token),
    owner,
    all,
    before: validate(Moment.optional(), options.before, '--before'),
  };
  if (tenant !== undefined) await client.call('revokeTenantTokens', { params: { tenant }, body });
  else await client.call(admin ? 'revokeAdminTokens' : 'revokeTokens', { body });
  await (json ? printJson({ ...body, revoked: true }) : print(['Revoked.']));
}
