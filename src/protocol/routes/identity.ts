import { z } from 'zod';
import { Id, Name, pageOf, PageQuery } from '../common.ts';
import {
  ApiKey,
  CreatedKey,
  IssuedToken,
  KeyExchange,
  KeyId,
  MasterKeyRotation,
  NewKey,
  NewToken,
  Revocation,
  SigningKey,
  TokenInfo,
} from '../identity.ts';
import { Issuer, IssuerBody } from '../issuers.ts';
import { defineRoute } from './route.ts';

const own = { path: '/v1/token', access: 'any' } as const;
const revokes = {
  method: 'POST',
  body: Revocation,
  status: 204,
  audit: { action: 'token.revoke', body: ['tokenId', 'owner', 'all', 'keepKeys', 'before'] },
} as const;
const issuer = { path: '/v1/issuers/{issuer}', access: 'admin', params: z.object({ issuer: Name }) } as const;
const signingKeys = { path: '/v1/signing-keys', access: 'admin' } as const;

export const identityRoutes = {
  getOwnToken: defineRoute({
    ...own,
    method: 'GET',
    summary: 'Read what the token of this request is and may do',
    status: 200,
    reply: TokenInfo,
  }),
  revokeOwnToken: defineRoute({
    ...own,
    method: 'DELETE',
    summary: 'Revoke the token of this request',
    audit: { action: 'token.revoke' },
    status: 204,
  }),
  createToken: defineRoute({
    method: 'POST',
    path: '/v1/tokens',
    summary: 'Make a token for an end user, narrowed to an owner, an agent, a conversation or a workspace',
    access: 'tokens:write',
    audit: {
      action: 'token.create',
      body: ['owner', 'agent', 'conversation', 'workspace'],
      reply: ['tokenId', 'scopes', 'expiresAt'],
    },
    body: NewToken,
    status: 201,
    reply: IssuedToken,
  }),
  revokeTokens: defineRoute({
    ...revokes,
    path: '/v1/revocations',
    summary: "Revoke one token, an owner's or all, with those made from them",
    access: 'tokens:write',
  }),
  revokeTenantTokens: defineRoute({
    ...revokes,
    path: '/v1/tenants/{tenant}/revocations',
    params: z.object({ tenant: Name }),
    summary: "Revoke a tenant's tokens",
    access: 'admin',
  }),
  revokeAdminTokens: defineRoute({
    ...revokes,
    path: '/v1/admin/revocations',
    summary: 'Revoke admin tokens',
    access: 'admin',
    body: Revocation.refine(({ owner }) => owner === undefined, 'an admin token has no owner'),
  }),

  createKey: defineRoute({
    method: 'POST',
    path: '/v1/keys',
    summary: 'Make an API key, which is shown only in this reply',
    access: 'keys:write',
    audit: { action: 'key.create', reply: ['name', 'scopes', 'expiresAt'] },
    body: NewKey,
    status: 201,
    reply: CreatedKey,
  }),
  listKeys: defineRoute({
    method: 'GET',
    path: '/v1/keys',
    summary: 'List API keys, newest first',
    access: 'keys:read',
    query: PageQuery,
    status: 200,
    reply: pageOf(ApiKey),
  }),
  deleteKey: defineRoute({
    method: 'DELETE',
    path: '/v1/keys/{key}',
    params: z.object({ key: KeyId }),
    summary: 'Revoke an API key, with the tokens made from it',
    access: 'keys:write',
    audit: { action: 'key.revoke' },
    status: 204,
  }),
  exchangeKey: defineRoute({
    method: 'POST',
    path: '/v1/tokens/exchange',
    summary: 'Get a token for the API key in "Authorization: Bearer KEY"',
    access: 'signed',
    audit: false,
    body: KeyExchange,
    maxBodyBytes: 4096,
    status: 200,
    reply: IssuedToken,
  }),

  putIssuer: defineRoute({
    ...issuer,
    method: 'PUT',
    summary: 'Trust an outside issuer for some tenants',
    audit: {
      action: 'issuer.set',
      body: [
        'issuer',
        'jwksUrl',
        'audience',
        'require',
        'tenants',
        'tenantClaim',
        'scopes',
        'scopeClaim',
        'ownerClaim',
      ],
    },
    body: IssuerBody,
    status: 200,
    reply: Issuer,
  }),
  listIssuers: defineRoute({
    method: 'GET',
    path: '/v1/issuers',
    summary: 'List outside issuers',
    access: 'admin',
    query: PageQuery,
    status: 200,
    reply: pageOf(Issuer),
  }),
  getIssuer: defineRoute({ ...issuer, method: 'GET', summary: 'Read an outside issuer', status: 200, reply: Issuer }),
  deleteIssuer: defineRoute({
    ...issuer,
    method: 'DELETE',
    summary: 'Stop trusting an issuer, which ends its tokens and those made from them',
    audit: { action: 'issuer.delete' },
    status: 204,
  }),

  createSigningKey: defineRoute({
    ...signingKeys,
    method: 'POST',
    summary: 'Sign with a new key from now on. Tokens of older keys stay valid',
    audit: { action: 'signing_key.create' },
    status: 201,
    reply: SigningKey,
  }),
  listSigningKeys: defineRoute({
    ...signingKeys,
    method: 'GET',
    summary: 'List the signing keys, newest first',
    status: 200,
    reply: pageOf(SigningKey),
  }),
  deleteSigningKey: defineRoute({
    method: 'DELETE',
    path: `${signingKeys.path}/{signingKey}`,
    params: z.object({ signingKey: Id }),
    summary: 'Retire an older signing key, which ends its tokens',
    access: 'admin',
    audit: { action: 'signing_key.delete' },
    status: 204,
  }),
  rotateMasterKey: defineRoute({
    method: 'POST',
    path: '/v1/master-key/rotate',
    summary: 'Seal everything again under the next master key',
    access: 'admin',
    audit: { action: 'master_key.rotate', reply: ['fingerprint', 'resealed', 'unreadable'] },
    status: 200,
    reply: MasterKeyRotation,
  }),
};
