import { sql } from 'kysely';
import { clock } from '../platform/clock.ts';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { WorkspaceReason } from '../protocol/events.ts';
import type { OwnerFilter } from '../protocol/owners.ts';
import type { Within } from '../protocol/reach.ts';
import type { WorkspaceState } from '../protocol/workspaces.ts';
import type { Blobs } from './blob-store.ts';
import { insertBlobs, toBlobRows } from './blobs.ts';
import { announceWorkspace } from './events.ts';
import { toLabelRows } from './labels.ts';
import { newestFirst } from './newest-first.ts';
import { prepared, preparedRow } from './prepared.ts';
import { equal, madeByConversationOf, workspacesWithin } from './reach.ts';
import type { Db, WorkspaceRow } from './schema.ts';
import { restServices } from './services.ts';
import { deleteOutput, type TenantTotals } from './totals.ts';

const DESTROY_RETRY_MS = 30_000;

/** A change of a workspace's tree, which holds only if the tree is still `from`. */
export interface TreeMove {
  workspaceId: string;
  from: string;
  to: string;
  blobs: Blobs;
  /** It leaves less than there was, and so is made even past `storageBytes`. */
  shrinks?: boolean;
}

export interface WorkspaceFilter extends PageQuery, OwnerFilter, Within {
  provider?: string;
  state?: WorkspaceState;
}

export type WorkspaceChange = Partial<
  Pick<
    WorkspaceRow,
    | 'instance'
    | 'state'
    | 'captured'
    | 'loss'
    | 'loss_told'
    | 'sleep_at'
    | 'expires_at'
    | 'labels'
    | 'disk'
    | 'setup_due'
  >
> & {
  /** With one, the tenant's webhooks are told of the new state. */
  reason?: WorkspaceReason | undefined;
};

/** Hides a workspace. Its row stays until its sandbox is known to be destroyed. */
export const condemned = () =>
  ({ state: 'deleting', idempotency_key: null, sleep_at: null, expires_at: clock.now() + DESTROY_RETRY_MS }) as const;

export const liveWorkspace = (tenant: string) => sql<boolean>`tenant = ${tenant} and state != 'deleting'`;

const getLive = preparedRow((db, tenant: string, id: string) =>
  db.selectFrom('workspaces').selectAll().where(liveWorkspace(tenant)).where('id', '=', id),
);

export async function disown(db: Db, tenant: string, workspace: string): Promise<void> {
  const query = db.insertInto('disowned').values({ tenant, workspace, since: clock.now() });
  await query.onConflict((conflict) => conflict.doNothing()).execute();
}

const setInstance = prepared(
  (_db, tenant: string, id: string, from: string, to: string) =>
    sql`update workspaces set instance = ${to} where ${liveWorkspace(tenant)} and id = ${id} and instance = ${from}`,
);

export async function swapInstance(db: Db, tenant: string, id: string, from: string, to: string): Promise<boolean> {
  return Boolean((await setInstance(db, tenant, id, from, to)).numAffectedRows);
}

export function workspaceQueries(db: Db, tenant: string, totals: TenantTotals) {
  const live = liveWorkspace(tenant);
  const workspaces = () => db.selectFrom('workspaces').selectAll().where(live);

  async function indexLabels(trx: Db, workspace: string, labels: string): Promise<void> {
    const rows = toLabelRows(tenant, workspace, labels);
    if (rows.length > 0) await trx.insertInto('workspace_labels').values(rows).execute();
  }

  return {
    get(id: string): Promise<WorkspaceRow | undefined> {
      return getLive(db, tenant, id);
    },

    /** Even if it is being deleted. */
    getAny(id: string): Promise<WorkspaceRow | undefined> {
      return db
        .selectFrom('workspaces')
        .selectAll()
        .where('tenant', '=', tenant)
        .where('id', '=', id)
        .executeTakeFirst();
    },

    withKey(idempotencyKey: string): Promise<WorkspaceRow | undefined> {
      return workspaces().where('idempotency_key', '=', idempotencyKey).executeTakeFirst();
    },

    async anyBeganWith(tree: string): Promise<boolean> {
      return (await workspaces().where('base', '=', tree).limit(1).executeTakeFirst()) !== undefined;
    },

    list(filter: WorkspaceFilter): Promise<Page<WorkspaceRow>> {
      const { within, provider, state } = filter;
      return newestFirst(
        db,
        'workspace',
        tenant,
        filter,
        live,
        equal('provider', provider),
        equal('state', state),
        within !== undefined && workspacesWithin(within),
        within !== undefined && madeByConversationOf(tenant, within),
      );
    },

    /** False if its idempotency key is taken. */
    insert(row: WorkspaceRow): Promise<boolean> {
      return totals.within(async (trx, growth) => {
        const query = trx.insertInto('workspaces').values({ ...row, tenant });
        const result = await query.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
        if (!result.numInsertedOrUpdatedRows) return false;
        growth.workspaces++;
        await indexLabels(trx, row.id, row.labels);
        return true;
      });
    },

    /** With `stepHolder`, only while the turn at its sandbox is that runner's. */
    update(id: string, { reason, ...change }: WorkspaceChange, stepHolder?: string): Promise<WorkspaceRow | undefined> {
      return db.transaction().execute(async (trx) => {
        let query = trx.updateTable('workspaces').set({ tenant, ...change });
        if (stepHolder) query = query.where('step_holder', '=', stepHolder);
        const row = await query.where(live).where('id', '=', id).returningAll().executeTakeFirst();
        if (row && change.state && change.state !== 'ready') await restServices(trx, tenant, id);
        if (row && reason) await announceWorkspace(trx, row, reason);
        if (row && change.labels !== undefined) {
          await trx.deleteFrom('workspace_labels').where('tenant', '=', tenant).where('workspace', '=', id).execute();
          await indexLabels(trx, id, row.labels);
        }
        return row;
      });
    },

    /** Of two captures that overlap, the one that began later stands. None is of a workspace that is half set up. */
    async noteCapture(id: string, captured: string, captured_at: number): Promise<void> {
      const query = db.updateTable('workspaces').set({ captured, captured_at }).where(live).where('id', '=', id);
      await query
        .where('setup_due', '=', 0)
        .where((row) => row('captured_at', 'is', null).or('captured_at', '<=', captured_at))
        .execute();
    },

    /** Compare-and-swap. */
    async swapSpec(id: string, from: string, spec: string): Promise<boolean> {
      const query = db.updateTable('workspaces').set({ spec }).where(live).where('id', '=', id);
      return (await query.where('spec', '=', from).executeTakeFirst()).numUpdatedRows > 0;
    },

    async postponeSleep(id: string, sleep_at: number): Promise<void> {
      await db
        .updateTable('workspaces')
        .set({ sleep_at })
        .where(live)
        .where('id', '=', id)
        .where('sleep_at', '<', sleep_at)
        .execute();
    },

    /** Has it destroyed if it is condemned, and otherwise put to sleep. False once there is nothing left to do. */
    async makeDue(id: string): Promise<boolean> {
      const { numAffectedRows } = await sql`
        update workspaces set
          expires_at = case when state = 'deleting' then 0 else expires_at end,
          sleep_at = case when sleep_at is not null then 0 end
        where tenant = ${tenant} and id = ${id} and (state = 'deleting' or sleep_at is not null)`.execute(db);
      return Boolean(numAffectedRows);
    },

    /** Compare-and-swap. Returns false if the workspace is being deleted, or its instance is no longer `from`. */
    swapInstance: (id: string, from: string, to: string): Promise<boolean> => swapInstance(db, tenant, id, from, to),

    /** As `swapInstance`, in one commit with the blobs. */
    moveTree({ workspaceId, from, to, blobs, shrinks }: TreeMove): Promise<boolean> {
      return (shrinks ? totals.regardless : totals.within)(async (trx, growth) => {
        const moved = await swapInstance(trx, tenant, workspaceId, from, to);
        if (moved) await insertBlobs(trx, toBlobRows(tenant, blobs), () => growth);
        return moved;
      });
    },

    /** Compare-and-swap on the runner that is unpacking a tree into it, where null is none. */
    async swapUnpacking(
      id: string,
      from: string | null,
      to: { tree: string; replace: boolean; runner: string } | null,
    ): Promise<boolean> {
      const query = db
        .updateTable('workspaces')
        .set({ unpack_tree: to?.tree ?? null, unpack_replace: to?.replace ? 1 : 0, unpack_runner: to?.runner ?? null })
        .where(live)
        .where('id', '=', id)
        .where('unpack_runner', from === null ? 'is' : '=', from);
      return (await query.executeTakeFirst()).numUpdatedRows > 0;
    },

    /** With `dueBy`, only if its time has come, which lets one server of many take the work. */
    condemn(id: string, dueBy?: number): Promise<WorkspaceRow | undefined> {
      return db.transaction().execute(async (trx) => {
        const query = trx.updateTable('workspaces').set(condemned()).where('tenant', '=', tenant).where('id', '=', id);
        const due = (dueBy === undefined ? query : query.where('expires_at', '<=', dueBy)).returningAll();
        const row = await due.where(live).executeTakeFirst();
        if (row) await announceWorkspace(trx, row, dueBy === undefined ? 'requested' : 'expired');
        // One that was condemned before is due again if it could not be destroyed.
        return row ?? (dueBy === undefined ? undefined : due.executeTakeFirst());
      });
    },

    delete(id: string): Promise<void> {
      return totals.regardless(async (trx, growth) => {
        const query = trx.deleteFrom('workspaces').where('tenant', '=', tenant).where('id', '=', id);
        const deleted = await query.returning('transactional').executeTakeFirst();
        if (deleted) growth.workspaces--;
        if (deleted?.transactional === 0) await disown(trx, tenant, id);
        for (const table of [
          'workspace_labels',
          'execs',
          'commands',
          'terminals',
          'services',
          'previews',
          'preview_links',
        ] as const) {
          await trx.deleteFrom(table).where('tenant', '=', tenant).where('workspace', '=', id).execute();
        }
        await deleteOutput(trx, sql`tenant = ${tenant} and workspace = ${id}`, growth);
      });
    },
  };
}
