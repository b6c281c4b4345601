import { sql, type RawBuilder } from 'kysely';
import type { Labels } from '../protocol/owners.ts';
import type { Schema } from './schema.ts';

export function parseLabelFilter(filter: string): { name: string; value: string | undefined } {
  const [name = '', value] = filter.split(/=(.*)/s);
  return { name, value };
}

/** The rows of `workspace_labels` for a workspace's `labels`. */
export const toLabelRows = (tenant: string, workspace: string, labels: string): Schema['workspace_labels'][] =>
  Object.entries(JSON.parse(labels) as Labels).map(([name, value]) => ({ tenant, workspace, name, value }));

/** Selects the ids of the conversations or workspaces that fit a filter, which is NAME or NAME=VALUE. */
export function labelled(kind: 'conversation' | 'workspace', tenant: string, filter: string): RawBuilder<string> {
  const { name, value } = parseLabelFilter(filter);
  return sql`(
    select ${sql.ref(kind)} from ${sql.table(`${kind}_labels`)}
    where tenant = ${tenant} and name = ${name} ${value === undefined ? sql`` : sql`and value = ${value}`})`;
}
