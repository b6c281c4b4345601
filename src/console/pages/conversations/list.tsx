import { MessagesSquare, Plus } from 'lucide-react';
import { Fragment } from 'react';
import { Link, useSearchParams } from 'wouter';
import type { Conversation } from '../../../client/index.ts';
import { useCall, usePages } from '../../api.ts';
import { useAgents } from '../../definitions/agents.ts';
import { formatNumber, formatUsd } from '../../format.ts';
import { pathOf } from '../../frame/router.tsx';
import { useSession } from '../../session/session.ts';
import { LinkButton } from '../../ui/button.tsx';
import { Page } from '../../ui/page.tsx';
import { Empty, Notice } from '../../ui/states.tsx';
import { PagedTable, type Column } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { Status, titleOf } from './summary.tsx';

const LIVE = { refetchInterval: 5000 };
const MAX_WAITING_NAMED = 5;

const COLUMNS: Column<Conversation>[] = [
  { title: 'Conversation', cell: titleOf },
  { title: 'Agent', minor: true, cell: ({ agent }) => <span className="muted">{agent}</span> },
  { title: 'Status', cell: (row) => <Status isWaiting={row.waiting} isBusy={row.pendingSubmissions > 0} /> },
  { title: 'Messages', kind: 'number', minor: true, cell: ({ messageCount }) => formatNumber(messageCount) },
  { title: 'Cost', kind: 'number', minor: true, cell: ({ usage }) => formatUsd(usage.costUsd) },
  {
    title: 'Updated',
    kind: 'number',
    cell: ({ updatedAt }) => (
      <span className="muted">
        <RelativeTime time={updatedAt} />
      </span>
    ),
  },
];

/** An old conversation may be waiting, pages down the list. */
function WaitingCalls() {
  const { data } = useCall('listRequests', {}, LIVE);
  const calls = data?.items.filter(({ kind, agent }) => kind === 'approval' && !agent.startsWith('workflow:')) ?? [];
  if (calls.length === 0) return null;
  return (
    <Notice tone="warning">
      Waiting for approval:{' '}
      {calls.slice(0, MAX_WAITING_NAMED).map(({ id, agent, conversationId, tool }, index) => (
        <Fragment key={id}>
          {index > 0 && ', '}
          <Link href={pathOf('conversations', agent, conversationId)}>
            {agent}’s call to {tool}
          </Link>
        </Fragment>
      ))}
      {calls.length > MAX_WAITING_NAMED && ' and more'}
    </Notice>
  );
}

export function ConversationList() {
  const { can } = useSession();
  const [search, setSearch] = useSearchParams();
  const agent = search.get('agent') || undefined;
  const names = new Set([...(useAgents().data ?? []).map(({ name }) => name), ...(agent ? [agent] : [])]);
  const pages = usePages('listConversations', { query: { agent } }, LIVE);
  const begin = can('conversations:write') && (
    <LinkButton
      kind="primary"
      icon={Plus}
      href={`/conversations/new${agent ? `?${new URLSearchParams({ agent })}` : ''}`}
    >
      New conversation
    </LinkButton>
  );
  return (
    <Page title="Conversations" actions={begin}>
      <WaitingCalls />
      {(names.size > 1 || agent) && (
        <div className="row">
          <select
            aria-label="Agent"
            value={agent ?? ''}
            onChange={({ target }) => setSearch(target.value && { agent: target.value })}
          >
            <option value="">All agents</option>
            {Array.from(names, (name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </div>
      )}
      <PagedTable
        label="Conversations"
        pages={pages}
        columns={COLUMNS}
        keyOf={({ uid }) => uid}
        hrefOf={({ agent, id }) => pathOf('conversations', agent, id)}
        empty={
          <Empty icon={MessagesSquare} title={agent ? `No conversations with ${agent}` : 'No conversations yet'}>
            Give an agent a task, and watch it work in a sandbox of its own. Conversations that begin through the API or
            a channel show here too.
          </Empty>
        }
      />
    </Page>
  );
}
