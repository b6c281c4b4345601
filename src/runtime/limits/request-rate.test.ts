import { expect, test } from 'vitest';
import { RequestRate } from './request-rate.ts';

test.each([
  [60, 1200],
  [5000, 5000],
])('with a limit of %d, a tenant and its end users can each stop %d things', async (requestsPerMinute, allowed) => {
  const rate = new RequestRate({ tenants: { cached: async () => ({ limits: { requestsPerMinute } }) } } as never);
  for (const byEndUser of [true, false]) {
    for (let count = 0; count < allowed; count++) await rate.admitStop('acme', byEndUser);
    await expect(rate.admitStop('acme', byEndUser)).rejects.toMatchObject({
      type: 'limit_exceeded',
      meta: { allowed },
    });
  }
});
