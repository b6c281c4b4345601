import { Bot } from 'lucide-react';
import { useState } from 'react';
import { useLocation, useSearchParams } from 'wouter';
import { useAgents, type AgentChoice } from '../../definitions/agents.ts';
import { pathOf } from '../../frame/router.tsx';
import { useSession } from '../../session/session.ts';
import { LinkButton } from '../../ui/button.tsx';
import { Page } from '../../ui/page.tsx';
import { Empty, Loaded, Notice } from '../../ui/states.tsx';
import { Composer } from './composer.tsx';

const MAX_TITLE_LENGTH = 70;

function titleFrom(text: string): string {
  const line = text
    .trim()
    .split('\n', 1)[0]!
    .replaceAll(/[\s\p{Cc}]+/gu, ' ');
  return (line.length > MAX_TITLE_LENGTH ? `${line.slice(0, MAX_TITLE_LENGTH).trimEnd()}…` : line).toWellFormed();
}

function FirstMessage({ agents }: { agents: AgentChoice[] }) {
  const { client, me } = useSession();
  const [, navigate] = useLocation();
  const [search] = useSearchParams();
  const usual = agents.find(({ name }) => name === 'coder') ?? agents[0];
  const wanted = search.get('agent');
  const isOffered = agents.length === 0 || agents.some(({ name }) => name === wanted);
  const [name, setName] = useState((isOffered && wanted) || (usual?.name ?? me.narrowing?.agent ?? ''));
  // Made once, so that a message which is sent again goes to the same conversation.
  const [id] = useState(() => me.narrowing?.conversation ?? client.conversation(name).id);
  const agent = agents.find((one) => one.name === name);
  const isStandIn = agent?.model === 'offline/shell';

  async function begin(body: string, idempotencyKey: string) {
    if (!name) throw new Error('Name the agent to send this to.');
    // A delegated token may set no labels.
    const labels = me.narrowing ? undefined : { title: titleFrom(body) };
    await client.conversation(name, id).send({ body, labels, idempotencyKey });
    navigate(pathOf('conversations', name, id), { replace: true });
  }

  return (
    <div className="first-message stack">
      <h2>What should {name || 'the agent'} do?</h2>
      {agent?.description && <p className="muted">{agent.description}</p>}
      <Composer placeholder={isStandIn ? 'echo hello > note.txt && cat note.txt' : 'Describe the task…'} onSend={begin}>
        {agents.length > 0 ? (
          <select aria-label="Agent" value={name} onChange={({ target }) => setName(target.value)}>
            {agents.map((one) => (
              <option key={one.name}>{one.name}</option>
            ))}
          </select>
        ) : (
          <input
            aria-label="Agent"
            placeholder="The agent's name"
            value={name}
            onChange={({ target }) => setName(target.value)}
          />
        )}
        <span className="composer-note clipped">{agent?.model}</span>
      </Composer>
      {isStandIn && (
        <Notice>
          This agent has no model yet: it runs your message as a bash command. For a real one, start the server with a
          key such as <code>ANTHROPIC_API_KEY</code>.
        </Notice>
      )}
    </div>
  );
}

export function NewConversation() {
  const { can } = useSession();
  return (
    <Page title="New conversation" parent={{ title: 'Conversations', href: '/conversations' }}>
      <Loaded query={useAgents()}>
        {(agents) =>
          agents.length === 0 && can('agents:read') ? (
            <Empty
              icon={Bot}
              title="There is no agent to talk to"
              action={<LinkButton href="/agents">Go to agents</LinkButton>}
            >
              An agent is a model with instructions and a sandbox. Define one first.
            </Empty>
          ) : (
            <FirstMessage agents={agents} />
          )
        }
      </Loaded>
    </Page>
  );
}
