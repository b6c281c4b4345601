import type { Client } from '../../client/index.ts';
import type { Workspace } from '../../protocol/workspaces.ts';
import { print } from '../output.ts';
import { everyItem } from '../pages.ts';
import type { CommonOptions } from '../perform.ts';
import { pairsOf, printList, timeOf, type Columns } from '../table.ts';

export interface ListOptions extends CommonOptions {
  label?: string[];
  provider?: string;
  state?: string;
  quiet?: boolean;
}

const COLUMNS: Columns<Workspace> = {
  ID: ({ id }) => id,
  PROVIDER: ({ provider }) => provider,
  STATE: ({ state }) => state,
  CREATED: ({ createdAt }) => timeOf(createdAt),
  EXPIRES: ({ expiresAt }) => timeOf(expiresAt),
  LABELS: ({ labels }) => pairsOf(labels),
};

export async function list(client: Client, { label, provider, state, quiet, json }: ListOptions): Promise<void> {
  const workspaces = await Array.fromAsync(
    everyItem((page) => client.call('listWorkspaces', { query: { ...page, label, provider, state } })),
  );
  await (quiet ? print(workspaces.map(({ id }) => id)) : printList(workspaces, COLUMNS, { json }));
}
