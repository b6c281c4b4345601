import { actorOf, CLOCK_SKEW_MS } from '../../auth/caller.ts';
import { delegate } from '../../auth/delegation.ts';
import { ofRequest, ofToken } from '../../auth/revocations.ts';
import type { identityRoutes } from '../../protocol/routes/identity.ts';
import { Reach } from '../delegated/reach.ts';
import { bearerOf } from '../http/authenticate.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';

export function identityHandlers(services: Services): Handlers<keyof typeof identityRoutes> {
  const { store, tenants, tokens, access, apiKeys, issuers, signingKeys, masterKey, notices } = services;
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
    revokeTokens: ({ tenant, body }) => access.revoke(tenant, ofRequest(body)),
    revokeTenantTokens: async ({ params, body }) =>
      access.revoke((await tenants.get(params.tenant)).id, ofRequest(body)),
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
