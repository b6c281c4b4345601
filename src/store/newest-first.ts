import { sql } from 'kysely';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { OwnerFilter } from '../protocol/owners.ts';
import type { Within } from '../protocol/reach.ts';
import { hasLabel, labelRows, type Labelled } from './labels.ts';
import { toPage } from './paging.ts';
import { all, equal, type Condition } from './reach.ts';
import type { ConversationRow, Db, WorkspaceRow } from './schema.ts';

const ID_COLUMN = { conversation: 'uid', workspace: 'id' } as const;

interface Rows {
  conversation: ConversationRow;
  workspace: WorkspaceRow;
}

/**
 * A page of a tenant's conversations or workspaces. It walks one index in order and stops when the page is full, so its
 * cost does not grow with the number that fit: the owner's if there is one, and otherwise the first label's.
 */
export async function newestFirst<Kind extends Labelled>(
  db: Db,
  kind: Kind,
  tenant: string,
  { owner, label = [], within, after, limit }: PageQuery & OwnerFilter & Within,
  ...conditions: (Condition | false)[]
): Promise<Page<Rows[Kind]>> {
  const table = sql.table(`${kind}s`);
  const id = sql`${table}.${sql.ref(ID_COLUMN[kind])}`;
  const isNarrow = (owner ?? within?.owner ?? within?.conversation ?? within?.workspace) !== undefined;
  const first = isNarrow ? undefined : label[0];
  const order = first === undefined ? id : sql`labelled`;
  const fits = all(
    sql`tenant = ${tenant}`,
    first !== undefined && sql`${id} = labelled`,
    equal('owner', owner),
    after !== undefined && sql`${order} < ${after}`,
    ...label.filter((other) => other !== first).map((other) => hasLabel(kind, tenant, id, other)),
    ...conditions,
  );
  // SQLite takes a cross join as the order of the loops.
  const source =
    first === undefined
      ? table
      : sql`(select ${sql.ref(kind)} as labelled from ${labelRows(kind, tenant, first)}) walked cross join ${table}`;
  const query = sql<
    Rows[Kind]
  >`select ${table}.* from ${source} where ${fits} order by ${order} desc limit ${limit + 1}`;
  return toPage((await query.execute(db)).rows, limit, (row) => ('uid' in row ? row.uid : row.id));
}
