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

export type Labelled = 'conversation' | 'workspace';

/** Goes after `from`: the labels that fit a filter, which is NAME or NAME=VALUE. */
export function labelRows(kind: Labelled, tenant: string, filter: string): RawBuilder<unknown> {
  const { name, value } = parseLabelFilter(filter);
  return sql`${sql.table(`${kind}_labels`)} label
    where label.tenant = ${tenant} and name = ${name} ${value === undefined ? sql`` : sql`and value = ${value}`}`;
}

export const hasLabel = (
  kind: Labelled,
  tenant: string,
  id: RawBuilder<unknown>,
  filter: string,
): RawBuilder<boolean> =>
  sql`exists (select 1 from ${labelRows(kind, tenant, filter)} and label.${sql.ref(kind)} = ${id})`;
