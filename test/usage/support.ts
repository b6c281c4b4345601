import { call, type TestServer, type TestTenant } from '../support/server.ts';

/** A reply of one piece, or of one call, costs a cent. */
export const BY_REPLY = 'openai-compatible/by-reply';
/** A call can cost only a few times what it does, so several fit under a cap at once. */
export const BY_PROMPT = 'openai-compatible/by-prompt';
export const RATES = { input: 0.3, output: 1.7, cacheRead: 0.03 };
export const USUAL = 'openai-compatible/usual-1';

export const PRICES = {
  BULKHEAD_MODEL_PRICES: JSON.stringify({
    [BY_REPLY]: { input: 0, output: 10_000 },
    [BY_PROMPT]: { input: 10, output: 0 },
    'openai-compatible/usual-*': RATES,
  }),
};

export const look = call('glob', { pattern: '*' });
export const looks = (count: number, more = {}) => Array.from({ length: count }, () => ({ ...look, ...more }));

export const usageOf = (tenant: TestTenant, query = {}) => tenant.call('getUsage', { query });
export const totalOf = async (tenant: TestTenant, query = {}) => (await usageOf(tenant, query)).total;

/** The requests for the agents whose instructions name the tenant. */
export const requestsOf = (tenant: TestTenant, ...servers: TestServer[]) =>
  [tenant.server, ...servers]
    .flatMap(({ model }) => model.requests)
    .filter(({ body }) => JSON.stringify(body).includes(tenant.id));

export async function tenantWith(server: TestServer, definition: object, grants = {}) {
  const tenant = await server.tenant(grants);
  await tenant.agent('coder', { instructions: `For ${tenant.id}.`, ...definition });
  return tenant;
}
