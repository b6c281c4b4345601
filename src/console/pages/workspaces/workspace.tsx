import { useQueryClient } from '@tanstack/react-query';
import { GitFork, Moon } from 'lucide-react';
import { lazy, Suspense, type ComponentType } from 'react';
import { Link, useParams } from 'wouter';
import { useCall, useWithdrawal } from '../../api.ts';
import { DeleteButton, Opens } from '../../definitions/buttons.tsx';
import { formatTime, shortUrl } from '../../format.ts';
import { pathOf, useParam } from '../../frame/router.tsx';
import { useSession } from '../../session/session.ts';
import { Badge } from '../../ui/badge.tsx';
import { CopyButton } from '../../ui/copy-button.tsx';
import { Confirm } from '../../ui/dialog.tsx';
import { Facts, Page } from '../../ui/page.tsx';
import { Loaded, Loading, NotFound, Notice } from '../../ui/states.tsx';
import { Tabs } from '../../ui/tabs.tsx';
import { RelativeTime } from '../../ui/time.tsx';
import { useProviders } from './capabilities.tsx';
import { Files } from './files.tsx';
import { ForkWorkspace } from './forms.tsx';
import { Network } from './network.tsx';
import { Previews } from './previews.tsx';
import { Services } from './services.tsx';
import { Snapshots } from './snapshots.tsx';
import { State, titleOf, type TabProps } from './summary.tsx';

const TABS: { name?: string; title: string; Content: ComponentType<TabProps> }[] = [
  { title: 'Files', Content: Files },
  { name: 'changes', title: 'Changes', Content: lazy(() => import('./changes.tsx')) },
  { name: 'snapshots', title: 'Snapshots', Content: Snapshots },
  { name: 'terminal', title: 'Terminal', Content: lazy(() => import('./terminals.tsx')) },
  { name: 'services', title: 'Services', Content: Services },
  { name: 'previews', title: 'Previews', Content: Previews },
  { name: 'network', title: 'Network', Content: Network },
];

function Actions({ workspace }: TabProps) {
  const { client } = useSession();
  const queries = useQueryClient();
  const handle = client.workspace(workspace.id);
  const runsPrograms = useProviders()?.find(({ name }) => name === workspace.provider)?.capabilities.programs;
  const sleep = useWithdrawal(async () => {
    const asleep = await handle.sleep();
    await queries.cancelQueries();
    queries.setQueryData(['getWorkspace', { params: { workspace: workspace.id } }], asleep);
  });
  const confirmSleep = (close: () => void) => (
    <Confirm title="Put it to sleep?" submit="Sleep" onConfirm={sleep} onClose={close}>
      Its commands, terminals and services end. The files stay, and the next use wakes it.
    </Confirm>
  );
  return (
    <>
      {runsPrograms && workspace.state === 'ready' && (
        <Opens icon={Moon} aria-label="Sleep" dialog={confirmSleep}>
          <span className="roomy">Sleep</span>
        </Opens>
      )}
      <Opens
        icon={GitFork}
        aria-label="Fork"
        dialog={(close) => <ForkWorkspace workspace={workspace} onClose={close} />}
      >
        <span className="roomy">Fork</span>
      </Opens>
      <DeleteButton name={titleOf(workspace)} back="/workspaces" onDelete={() => handle.delete()}>
        Its commands end and its files are deleted. Its snapshots stay.
        {workspace.conversation && ' The conversation that works in it gets no other.'}
      </DeleteButton>
    </>
  );
}

/** A workflow's run has no page. */
const Maker = ({ agent, id }: { agent: string; id: string }) =>
  agent.startsWith('workflow:') ? `With ${agent}` : <Link href={pathOf('conversations', agent, id)}>With {agent}</Link>;

function About({ workspace }: TabProps) {
  const { id, provider, git, forkOf, conversation, owner, image, labels, createdAt, expiresAt } = workspace;
  const others = Object.entries(labels).filter(([name]) => name !== 'name');
  return (
    <Facts
      facts={{
        Id: (
          <span className="with-copy">
            <code>{id}</code>
            <CopyButton text={id} label="Copy the id" />
          </span>
        ),
        Provider: provider,
        Image: image,
        Repository: git && `${shortUrl(git.url)} at ${git.commit.slice(0, 7)}`,
        'Fork of': forkOf && <Link href={pathOf('workspaces', forkOf)}>{forkOf}</Link>,
        Conversation: conversation && <Maker {...conversation} />,
        Owner: owner,
        Created: <RelativeTime time={createdAt} />,
        Expires: expiresAt && <RelativeTime time={expiresAt} />,
        Labels: others.length > 0 && (
          <span className="row labels">
            {others.map(([name, value]) => (
              <Badge key={name}>{value ? `${name}: ${value}` : name}</Badge>
            ))}
          </span>
        ),
      }}
    />
  );
}

export function WorkspacePage() {
  const { can } = useSession();
  const id = useParam('id');
  const { tab } = useParams();
  const query = useCall('getWorkspace', { params: { workspace: id } }, { refetchInterval: 3000 });
  const Content = TABS.find(({ name }) => name === tab)?.Content;
  const hrefOf = (name: string | undefined) => pathOf('workspaces', id, ...(name ? [name] : []));
  if (!Content) return <NotFound />;
  return (
    <Loaded query={query}>
      {(workspace) => (
        <Page
          title={titleOf(workspace)}
          parent={{ title: 'Workspaces', href: '/workspaces' }}
          badge={<State workspace={workspace} />}
          actions={can('workspaces:write') && <Actions workspace={workspace} />}
        >
          <About workspace={workspace} />
          {workspace.lastLoss && (
            <Notice tone="warning">
              The provider lost this sandbox on {formatTime(workspace.lastLoss.at)}. The files went back to how they
              were on {formatTime(workspace.lastLoss.filesFrom)}.
            </Notice>
          )}
          <Tabs
            label="Workspace"
            tabs={TABS.map(({ name, title }) => ({ title, href: hrefOf(name) }))}
            current={hrefOf(tab)}
          />
          <Suspense fallback={<Loading />}>
            <Content workspace={workspace} />
          </Suspense>
        </Page>
      )}
    </Loaded>
  );
}
