import type { AgentDefinition } from '../../protocol/agents.ts';
import { useApprovals } from './approvals.ts';
import { useBudget, useMcpConnection, useModel, useSandbox, useSkill, useSubagent } from './resources.ts';
import { useClientTool } from './tools.ts';
import type { Agent } from './types.ts';

/** Those of which every render declares the same, so that one is enough for a submission. */
export const unchangingAgents = new WeakSet<Agent>();

/** A tenant's definition as an agent function, so that there is one kind of agent to run. */
export function jsonAgent(
  definition: AgentDefinition,
  readSecret: (name: string, url: string) => Promise<string>,
): Agent {
  const { waitMs } = definition;
  const agent = function Defined() {
    useModel(definition.model, { thinkingLevel: definition.thinking, compaction: definition.compaction });
    if (definition.sandbox) useSandbox(definition.sandbox);
    if (definition.budget) useBudget(definition.budget);
    if (definition.approvals) useApprovals(definition.approvals, { waitMs });
    for (const skill of definition.skills ?? []) useSkill(skill);
    for (const { name, description, input } of definition.tools ?? [])
      useClientTool({ name, description, parameters: input, waitMs });
    for (const { instructions, thinking, ...rest } of definition.subagents ?? []) {
      useSubagent({ ...rest, thinkingLevel: thinking, agent: () => instructions });
    }
    // The secret is read for each request, so that a token which is changed meanwhile is used at once.
    for (const { auth, ...rest } of definition.mcp ?? [])
      useMcpConnection({ ...rest, auth: auth && (() => readSecret(auth.secret, rest.url)) });
    return definition.instructions;
  };
  unchangingAgents.add(agent);
  return agent;
}
