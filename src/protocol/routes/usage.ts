import { z } from 'zod';
import { Budget } from '../budgets.ts';
import { Label, Name } from '../common.ts';
import { UsageQuery, UsageReport } from '../usage-reports.ts';
import { defineRoute } from './route.ts';

const reports = { method: 'GET', status: 200, reply: UsageReport, replyTypes: ['text/csv'] } as const;

export const usageRoutes = {
  getUsage: defineRoute({
    ...reports,
    path: '/v1/usage',
    summary: 'Add up the tokens, cost, sandbox time and storage that were used',
    access: 'usage:read',
    query: UsageQuery,
  }),
  getTenantsUsage: defineRoute({
    ...reports,
    path: '/v1/usage/tenants',
    summary: "Add up each tenant's usage",
    access: 'admin',
    query: UsageQuery.extend({ tenant: Name.optional().describe('Only this one') }),
  }),
  putConversationBudget: defineRoute({
    method: 'PUT',
    path: '/v1/conversations/{name}/{id}/budget',
    summary: "Set a conversation's own caps, for the submissions that start from now on. The agent's hold as well",
    access: 'conversations:write',
    params: z.object({ name: Name, id: Label }),
    body: Budget,
    audit: { action: 'budget.update', body: ['submission', 'conversation'] },
    status: 200,
    reply: Budget,
  }),
};
