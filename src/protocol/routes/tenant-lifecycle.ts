import { z } from 'zod';
import { Flag, Name, queryWaitMs } from '../common.ts';
import { Tenant } from '../tenants.ts';
import { defineRoute } from './route.ts';

const PATH = '/v1/tenants/{tenant}';
const one = { access: 'admin', params: z.object({ tenant: Name }), status: 200 } as const;
const waitMs = queryWaitMs.default(30_000).describe('After this the reply is a 202, and the work goes on');

const Deletion = z.object({ id: Name, deleted: z.boolean(), problem: Tenant.shape.problem });

export const tenantLifecycleRoutes = {
  suspendTenant: defineRoute({
    ...one,
    method: 'POST',
    path: `${PATH}/suspend`,
    summary: "Refuse a tenant's tokens, stop its work and put its sandboxes to sleep",
    audit: { action: 'tenant.suspend' },
    query: z.object({ waitMs }),
    reply: Tenant,
  }),
  resumeTenant: defineRoute({
    ...one,
    method: 'POST',
    path: `${PATH}/resume`,
    summary: 'Let a suspended tenant work again',
    audit: { action: 'tenant.resume' },
    reply: Tenant,
  }),
  exportTenant: defineRoute({
    ...one,
    method: 'GET',
    path: `${PATH}/export`,
    summary: "Download a tenant's data as a gzipped tar, without the values of its secrets",
    audit: { action: 'tenant.export' },
    replyTypes: ['application/gzip'],
  }),
  deleteTenant: defineRoute({
    ...one,
    method: 'DELETE',
    path: PATH,
    summary: 'Delete a tenant for good, with its data and sandboxes',
    audit: { action: 'tenant.delete', query: ['abandonSandboxes'] },
    query: z.object({
      waitMs,
      abandonSandboxes: Flag.describe('Go on even if some sandboxes cannot be destroyed, as when a key was revoked'),
    }),
    reply: Deletion,
  }),
};
