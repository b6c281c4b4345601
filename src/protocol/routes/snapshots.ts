import { z } from 'zod';
import { Id, pageOf, PageQuery } from '../common.ts';
import { Owner } from '../owners.ts';
import { NewSnapshot, Snapshot, Workspace } from '../workspaces.ts';
import { defineRoute } from './route.ts';
import { readsWorkspace, WORKSPACE_PATH, writesWorkspace } from './workspaces.ts';

const one = { path: '/v1/snapshots/{snapshot}', params: z.object({ snapshot: Id }) } as const;

export const snapshotRoutes = {
  createSnapshot: defineRoute({
    ...writesWorkspace,
    method: 'POST',
    path: `${WORKSPACE_PATH}/snapshots`,
    summary: 'Take a snapshot, which opens on any provider',
    body: NewSnapshot,
    status: 201,
    reply: Snapshot,
  }),
  restoreWorkspace: defineRoute({
    ...writesWorkspace,
    method: 'POST',
    path: `${WORKSPACE_PATH}/restore`,
    summary: "Make the files exactly a snapshot's. This also revives a lost workspace",
    body: z.strictObject({ snapshot: Id }),
    status: 200,
    reply: Workspace,
  }),
  diffWorkspace: defineRoute({
    ...readsWorkspace,
    path: `${WORKSPACE_PATH}/diff`,
    summary: 'The changes since a snapshot, as a patch for `git apply`',
    query: z.object({ since: Id.optional().describe('A snapshot. Default: the files that the workspace began with') }),
    replyTypes: ['text/x-diff'],
  }),
  listSnapshots: defineRoute({
    method: 'GET',
    path: '/v1/snapshots',
    summary: 'List snapshots, newest first',
    access: 'workspaces:read',
    query: PageQuery.extend({ workspace: Id.optional(), owner: Owner.optional() }),
    status: 200,
    reply: pageOf(Snapshot),
  }),
  getSnapshot: defineRoute({ ...readsWorkspace, ...one, summary: 'Read a snapshot', reply: Snapshot }),
  deleteSnapshot: defineRoute({
    ...writesWorkspace,
    ...one,
    method: 'DELETE',
    summary: 'Delete a snapshot. Workspaces that began from it keep their files',
    audit: { action: 'snapshot.delete' },
    status: 204,
  }),
};
