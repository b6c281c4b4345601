import type { Page, PageQuery } from '../protocol/common.ts';
import type { Within } from '../protocol/reach.ts';
import type { Snapshot } from '../protocol/workspaces.ts';
import { toPage } from './paging.ts';
import { preparedRow } from './prepared.ts';
import { snapshotsWithin } from './reach.ts';
import type { Db } from './schema.ts';

const allOf = (db: Db, tenant: string) =>
  db
    .selectFrom('snapshots')
    .select(['id', 'name', 'owner', 'workspace as workspaceId', 'tree', 'bytes', 'entries', 'created_at as createdAt'])
    .where('tenant', '=', tenant);
const getOne = preparedRow((db, tenant: string, id: string) => allOf(db, tenant).where('id', '=', id));

export function snapshotQueries(db: Db, tenant: string) {
  const snapshots = () => allOf(db, tenant);

  return {
    async insert({ workspaceId, createdAt, ...rest }: Snapshot): Promise<void> {
      const row = { ...rest, tenant, workspace: workspaceId, created_at: createdAt };
      await db.insertInto('snapshots').values(row).execute();
    },

    get(id: string): Promise<Snapshot | undefined> {
      return getOne(db, tenant, id);
    },

    async list({
      within,
      workspace,
      owner,
      after,
      limit,
    }: PageQuery & Within & { workspace?: string; owner?: string }): Promise<Page<Snapshot>> {
      let query = snapshots().orderBy('id', 'desc');
      if (within) query = query.where(snapshotsWithin(within));
      if (workspace !== undefined) query = query.where('workspace', '=', workspace);
      if (owner !== undefined) query = query.where('owner', '=', owner);
      if (after !== undefined) query = query.where('id', '<', after);
      return toPage(await query.limit(limit + 1).execute(), limit, (snapshot) => snapshot.id);
    },

    async delete(id: string): Promise<boolean> {
      const query = db.deleteFrom('snapshots').where('tenant', '=', tenant).where('id', '=', id);
      return (await query.executeTakeFirst()).numDeletedRows > 0;
    },
  };
}
