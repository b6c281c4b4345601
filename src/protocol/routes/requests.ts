import { z } from 'zod';
import { Id, Label, pageOf, PageQuery } from '../common.ts';
import { ownerFilters } from '../owners.ts';
import { Approval, Request, ToolAnswer } from '../requests.ts';
import { defineRoute } from './route.ts';

const answers = { method: 'POST', params: z.object({ request: Id }), status: 204 } as const;

export const requestRoutes = {
  listRequests: defineRoute({
    method: 'GET',
    path: '/v1/requests',
    summary: 'List the approvals and tool calls that runs are waiting for',
    access: 'conversations:read',
    query: PageQuery.extend({ agent: Label.optional(), conversationId: Label.optional(), ...ownerFilters }),
    status: 200,
    reply: pageOf(Request),
  }),
  decideRequest: defineRoute({
    ...answers,
    path: '/v1/requests/{request}/decision',
    summary: 'Approve or deny a call',
    access: 'approvals:write',
    audit: { action: 'approval.decide', body: ['approved'] },
    body: Approval,
  }),
  answerRequest: defineRoute({
    ...answers,
    path: '/v1/requests/{request}/result',
    summary: "Give the result of a call to a client's tool",
    access: 'conversations:write',
    body: ToolAnswer,
  }),
};
