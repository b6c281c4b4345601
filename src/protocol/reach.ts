import type { Narrowing } from './identity.ts';
import { WORKFLOW_PREFIX } from './runs.ts';

/** For a delegated token, what is outside this does not exist. */
export interface Within {
  within?: Narrowing;
}

/** A token that names a workspace reaches conversations only if it names an agent too. */
export const reachesConversations = ({ agent, workspace }: Narrowing): boolean =>
  agent !== undefined || workspace === undefined;

/** A workflow and an agent cannot have one name, so a token's `agent` means either. */
export const agentNamesOf = (agent: string): string[] => [agent, WORKFLOW_PREFIX + agent];

export function isWithin(
  conversation: { agent: string; id: string; owner: string | null },
  within?: Narrowing,
): boolean {
  if (!within) return true;
  const { owner = conversation.owner, agent, conversation: id = conversation.id } = within;
  const isOfAgent = agent === undefined || agentNamesOf(agent).includes(conversation.agent);
  return reachesConversations(within) && isOfAgent && conversation.id === id && conversation.owner === owner;
}
