import { actorOf, CLOCK_SKEW_MS } from '../../auth/caller.ts';
import { delegate } from '../../auth/delegation.ts';
import { ofRequest, ofToken } from '../../auth/revocations.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Revocation } from '../../protocol/identity.ts';
import type { identityRoutes } from '../../protocol/routes/identity.ts';
import { Reach } from '../delegated/reach.ts';
import { bearerOf } from '../http/authenticate.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

const endsKeys = ({ all, keepKeys }: Revocation): boolean => Boolean(all && !keepKeys);

export function identityHandlers(services: Services): Handlers<keyof typeof identityRoutes> {
  const { store, tenants, tokens, access, apiKeys, issuers, signingKeys, masterKey, notices } = services;

  async function revoke(tenant: string, revocation: Revocation): Promise<void> {
    await access.revoke(tenant, ofRequest(revocation));
    // Last, so that no token is left to make another key.
    if (endsKeys(revocation)) await apiKeys.revokeAll(tenant, revocation.before);
  }

  return {
    getOwnToken: ({ caller }) => ({
      ...actorOf(caller),
      tenant: caller.tenant ?? null,
      scopes: [...caller.scopes],
      issuedAt: caller.issuedAt,
      expiresAt: caller.expiresAt - CLOCK_SKEW_MS,
    }),
    revokeOwnToken: ({ caller, tenant }) => access.revoke(tenant, ofToken(caller.tokenId, caller.expiresAt)),
    async createToken({ caller, tenant, body }) {
      const { owner, workspace } = body;
      // A mistake would otherwise show only at the end user's first request.
      await new Reach(store.forTenant(tenant), { owner, workspace }).require('workspaces', workspace);
      return delegate(tokens, caller, body);
    },
    revokeTokens({ caller, tenant, body }) {
      if (!endsKeys(body) || caller.scopes.includes('keys:write')) return revoke(tenant, body);
      throw new BulkheadError('forbidden', 'To revoke all, which takes in the API keys, needs the scope keys:write.', {
        details: 'With keepKeys, or --keep-keys, only tokens are revoked.',
      });
    },
    revokeTenantTokens: async ({ params, body }) => revoke((await tenants.get(params.tenant)).id, body),
    revokeAdminTokens: ({ body }) => access.revoke('', ofRequest(body)),

    createKey: ({ caller, body }) => apiKeys.create(caller, body),
    listKeys: ({ tenant, query }) => store.forTenant(tenant).apiKeys.list(query),
    deleteKey: ({ tenant, params }) => apiKeys.revoke(tenant, params.key),
    exchangeKey: ({ headers, body }) => apiKeys.exchange(bearerOf(headers), body),

    putIssuer: ({ params, body }) => issuers.put(params.issuer, body),
    listIssuers: ({ query }) => store.issuers.list(query),
    getIssuer: ({ params }) => issuers.get(params.issuer),
    deleteIssuer: ({ params }) => issuers.delete(params.issuer),

    createSigningKey: () => signingKeys.rotate(),
    listSigningKeys: async () => ({ items: await signingKeys.list(), next: null }),
    async deleteSigningKey({ params }) {
      await signingKeys.retire(params.signingKey);
      await notices.catchUp();
    },
    rotateMasterKey: () => masterKey.rotate(),
  };
}
