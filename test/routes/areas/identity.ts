import type { Area } from '../area.ts';

const nobody = () => ({ body: { tokenId: 'nobody' } });

export default {
  async populate(tenant) {
    const { id } = await tenant.call('createKey', { body: { name: 'private' } });
    return { key: id, issuer: 'private', signingKey: 'private' };
  },
  inputs: {
    createKey: () => ({ body: { name: 'new' } }),
    createToken: () => ({ body: { owner: 'somebody' } }),
    revokeTokens: nobody,
    revokeTenantTokens: nobody,
    revokeAdminTokens: nobody,
    putIssuer: () => ({
      body: { issuer: 'x', jwksUrl: 'https://127.0.0.1', audience: 'x', scopes: ['agents:read'], tenants: ['nobody'] },
    }),
  },
  disruptive: ['revokeOwnToken', 'rotateMasterKey'],
} satisfies Area;
