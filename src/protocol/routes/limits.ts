import { LimitsInUse } from '../limits.ts';
import { defineRoute } from './route.ts';

export const limitRoutes = {
  getLimits: defineRoute({
    method: 'GET',
    path: '/v1/limits',
    summary: "Read the tenant's limits, and how much of each is in use",
    access: 'usage:read',
    status: 200,
    reply: LimitsInUse,
  }),
};
