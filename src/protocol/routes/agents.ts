import { z } from 'zod';
import { Agent, AgentBody, Program } from '../agents.ts';
import { Name, pageOf, PageQuery } from '../common.ts';
import { defineRoute } from './route.ts';

const one = { path: '/v1/agents/{name}', params: z.object({ name: Name }) } as const;

export const agentRoutes = {
  putAgent: defineRoute({
    ...one,
    method: 'PUT',
    summary: 'Define or replace an agent',
    access: 'agents:write',
    body: AgentBody,
    audit: { action: 'agent.set', body: ['model', 'approvals', 'budget'] },
    status: 200,
    reply: Agent,
  }),
  listAgents: defineRoute({
    method: 'GET',
    path: '/v1/agents',
    summary: 'List agents',
    access: 'agents:read',
    query: PageQuery,
    status: 200,
    reply: pageOf(Agent),
  }),
  listPrograms: defineRoute({
    method: 'GET',
    path: '/v1/programs',
    summary: "List the operator's agents and workflows that this tenant may use",
    access: 'agents:read',
    status: 200,
    reply: pageOf(Program),
  }),
  getAgent: defineRoute({
    ...one,
    method: 'GET',
    summary: 'Read an agent',
    access: 'agents:read',
    status: 200,
    reply: Agent,
  }),
  deleteAgent: defineRoute({
    ...one,
    method: 'DELETE',
    summary: 'Delete an agent. Its conversations stay readable',
    access: 'agents:write',
    audit: { action: 'agent.delete' },
    status: 204,
  }),
};
