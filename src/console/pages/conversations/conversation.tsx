import './transcript.css';
import { FolderTree, GitFork, SearchX, Square } from 'lucide-react';
import { useEffect, useState } from 'react';
import { useLocation } from 'wouter';
import type { ConversationHandle, ViewState } from '../../../client/index.ts';
import { useAction, useCall } from '../../api.ts';
import { DeleteButton } from '../../definitions/buttons.tsx';
import { pathOf, useParam } from '../../frame/router.tsx';
import { useSession } from '../../session/session.ts';
import { Button, IconButton, LinkButton } from '../../ui/button.tsx';
import { CopyButton } from '../../ui/copy-button.tsx';
import { PageHeader } from '../../ui/page.tsx';
import { Empty, ErrorState, Loading, Notice } from '../../ui/states.tsx';
import { toast } from '../../ui/toast.tsx';
import { Composer } from './composer.tsx';
import { Spent } from './messages.tsx';
import { RequestCard } from './request-card.tsx';
import { Status, titleOf } from './summary.tsx';
import { Transcript } from './transcript.tsx';
import { useFollowing } from './use-following.ts';
import { useView } from './use-view.ts';

const LIST = { title: 'Conversations', href: '/conversations' };
const PAGE_MESSAGES = 200;

interface Shown {
  chat: ConversationHandle;
  state: ViewState;
}

function Header({ chat, state, onFork }: Shown & { onFork: (() => void) | undefined }) {
  const { can } = useSession();
  const { data: info, refetch } = useCall(
    'getConversation',
    { params: { name: chat.agent, id: chat.id } },
    { enabled: false },
  );
  // Its cost changes when a submission settles, and it gets a workspace at the first call.
  const settled = Object.keys(state.settlements).length;
  const hasCalled = state.messages.some(({ parts }) => parts.some((part) => 'durationMs' in part));
  useEffect(() => void refetch(), [refetch, settled, hasCalled]);

  return (
    <PageHeader
      title={info ? titleOf(info) : chat.id}
      parent={LIST}
      badge={
        <span role="status">
          <Status isWaiting={state.requests.length > 0} isBusy={state.busy} />
        </span>
      }
      description={
        <p className="dotted">
          <span>{chat.agent}</span>
          {info?.owner && <span>Owner: {info.owner}</span>}
          {info && <Spent usage={info.usage} />}
        </p>
      }
      actions={
        <>
          {info?.workspaceId && can('workspaces:read') && (
            <LinkButton icon={FolderTree} href={pathOf('workspaces', info.workspaceId)}>
              Workspace
            </LinkButton>
          )}
          <CopyButton text={chat.id} label="Copy the conversation's id" />
          {onFork && <IconButton icon={GitFork} label="Fork" disabled={settled === 0} onClick={onFork} />}
          {can('conversations:write') && (
            <DeleteButton name="this conversation" label="Delete" back={LIST.href} onDelete={() => chat.delete()}>
              Its work is stopped, and its messages and the workspace that it created are deleted for good.
            </DeleteButton>
          )}
        </>
      }
    />
  );
}

/** What stays under the transcript: what waits for the reader, and the box for the next message. */
function Dock({ chat, state: { status, busy, requests }, onSent }: Shown & { onSent: () => void }) {
  const { can } = useSession();
  const stop = useAction(() => chat.abort());
  return (
    <div className="dock">
      {status === 'reconnecting' && <Notice tone="warning">The connection was lost. Reconnecting…</Notice>}
      {requests[0] && (
        <RequestCard key={requests[0].id} chat={chat} request={requests[0]} others={requests.length - 1} />
      )}
      {can('conversations:write') && (
        <Composer
          placeholder={busy ? 'Queue another message…' : `Message ${chat.agent}…`}
          onSend={(body, idempotencyKey) => chat.send({ body, idempotencyKey }).then(onSent)}
        >
          {busy && (
            <Button icon={Square} busy={stop.isPending} onClick={() => stop.mutate()}>
              Stop
            </Button>
          )}
        </Composer>
      )}
    </div>
  );
}

export default function ConversationPage() {
  const { client, can } = useSession();
  const [, navigate] = useLocation();
  const [agent, id] = [useParam('agent'), useParam('id')];
  const [chat] = useState(() => client.conversation(agent, id));
  const [view] = useState(() => chat.view({ limit: PAGE_MESSAGES }));
  const state = useView(view);
  const following = useFollowing();
  const older = useAction(view.loadOlder);
  const fork = useAction(async (_client, messageId: string | undefined) => {
    const copy = await chat.fork({ messageId });
    navigate(pathOf('conversations', agent, copy.id));
    toast('You are now in the fork, which has its own copy of the files.');
  });
  const onFork = can('conversations:write')
    ? (messageId?: string) => (fork.isPending ? undefined : fork.mutate(messageId))
    : undefined;

  if (state.status === 'loading') return <Loading />;
  if (state.error && (state.status === 'failed' || state.messages.length === 0))
    return <ErrorState error={state.error} retry={view.retry} />;
  if (state.status === 'absent') {
    return (
      <Empty
        icon={SearchX}
        title="No such conversation"
        action={<LinkButton href={LIST.href}>All conversations</LinkButton>}
      >
        It has been deleted, or belongs to another tenant.
      </Empty>
    );
  }
  return (
    <div className="conversation">
      <Header chat={chat} state={state} onFork={onFork && (() => onFork())} />
      <Transcript
        {...{ chat, state, following, onFork }}
        older={{ isFailed: older.isError, load: () => older.mutate() }}
      />
      <Dock chat={chat} state={state} onSent={following.follow} />
    </div>
  );
}
