import { useQuery } from '@tanstack/react-query';
import { useSession } from '../session/session.ts';

export interface AgentChoice {
  name: string;
  model?: string;
  description?: string;
}

/** The agents that the tenant can talk to: its own and the operator's. None, for a token that cannot list them. */
export function useAgents() {
  const { client, can } = useSession();
  return useQuery({
    queryKey: ['agent choices'],
    async queryFn({ signal }): Promise<AgentChoice[]> {
      if (!can('agents:read')) return [];
      const [own, programs] = await Promise.all([
        Array.fromAsync(client.items('listAgents', { signal })),
        client.call('listPrograms', { signal }),
      ]);
      // One of the operator's hides the tenant's own of that name.
      const all = [...own, ...programs.items.filter(({ kind }) => kind === 'agent')];
      return [...new Map(all.map((agent) => [agent.name, agent])).values()];
    },
  });
}
