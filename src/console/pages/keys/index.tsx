import { KeyRound, Plus } from 'lucide-react';
import { useState } from 'react';
import type { ItemOf } from '../../../client/index.ts';
import { DAY_MS } from '../../../protocol/durations.ts';
import type { Scope } from '../../../protocol/scopes.ts';
import { usePages } from '../../api.ts';
import { DeleteButton, Opens } from '../../definitions/buttons.tsx';
import { Choices, TextField } from '../../definitions/fields.tsx';
import { ShownOnce } from '../../definitions/shown-once.tsx';
import { counted } from '../../format.ts';
import { useSession } from '../../session/session.ts';
import { FormDialog } from '../../ui/dialog.tsx';
import { Page } from '../../ui/page.tsx';
import { Empty } from '../../ui/states.tsx';
import { PagedTable, type Column } from '../../ui/table.tsx';
import { RelativeTime } from '../../ui/time.tsx';

type Key = ItemOf<'listKeys'>;

const USUAL_SCOPES: Scope[] = ['conversations:read', 'conversations:write', 'workspaces:read', 'workspaces:write'];

function NewKey({ onMade, onClose }: { onMade: (key: string) => void; onClose: () => void }) {
  const { client, me } = useSession();
  async function create({ name, days }: Record<string, string>, data: FormData) {
    const scopes = data.getAll('scopes') as Scope[];
    if (scopes.length === 0) throw new Error('Choose at least one scope.');
    onMade((await client.call('createKey', { body: { name: name!, scopes, ttlMs: Number(days) * DAY_MS } })).key);
  }
  return (
    <FormDialog title="New API key" submit="Create" onSubmit={create} onClose={onClose} wide>
      <div className="grid">
        <TextField label="Name" name="name" placeholder="backend" required />
        <TextField
          label="Days until it expires"
          name="days"
          type="number"
          min={1}
          max={3650}
          defaultValue={90}
          required
        />
      </div>
      <Choices label="Scopes" name="scopes" all={me.scopes} chosen={USUAL_SCOPES} />
    </FormDialog>
  );
}

function Revoke({ id, name }: Key) {
  const { client, can } = useSession();
  if (!can('keys:write')) return null;
  return (
    <DeleteButton name={name} verb="Revoke" onDelete={() => client.call('deleteKey', { params: { key: id } })}>
      The key stops working at once, and so do the tokens that were made from it.
    </DeleteButton>
  );
}

const COLUMNS: Column<Key>[] = [
  { title: 'Name', cell: ({ name }) => name },
  { title: 'Key', minor: true, cell: ({ hint }) => <code>bhk_…{hint}</code> },
  {
    title: 'Scopes',
    minor: true,
    cell: ({ scopes }) =>
      scopes.length > 4 ? (
        <span title={scopes.join(', ')}>{counted(scopes.length, 'scope')}</span>
      ) : (
        <span className="muted small">{scopes.join(', ')}</span>
      ),
  },
  {
    title: 'Last used',
    kind: 'number',
    cell: ({ lastUsedAt }) => (lastUsedAt ? <RelativeTime time={lastUsedAt} /> : 'Never'),
  },
  { title: 'Expires', kind: 'number', cell: ({ expiresAt }) => <RelativeTime time={expiresAt} /> },
  { title: 'Actions', kind: 'actions', cell: (key) => <Revoke {...key} /> },
];

export default function Keys() {
  const { can } = useSession();
  const [made, setMade] = useState<string>();
  const create = can('keys:write') && (
    <Opens kind="primary" icon={Plus} dialog={(close) => <NewKey onMade={setMade} onClose={close} />}>
      New key
    </Opens>
  );
  return (
    <Page title="API keys" actions={create}>
      <PagedTable
        label="API keys"
        pages={usePages('listKeys', {})}
        columns={COLUMNS}
        keyOf={({ id }) => id}
        empty={
          <Empty icon={KeyRound} title="No API keys yet">
            A key lets your backend or CI call the API, with only the scopes that you give it.
          </Empty>
        }
      />
      {made && <ShownOnce title="Your new key" value={made} onClose={() => setMade(undefined)} />}
    </Page>
  );
}
