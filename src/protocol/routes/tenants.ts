import { z } from 'zod';
import { Name, pageOf, PageQuery } from '../common.ts';
import { NewTenant, Tenant, TenantUpdate } from '../tenants.ts';
import { defineRoute } from './route.ts';

const all = { path: '/v1/tenants', access: 'admin' } as const;
const one = { path: '/v1/tenants/{tenant}', access: 'admin', params: z.object({ tenant: Name }) } as const;
const SETTINGS = Object.keys(TenantUpdate.shape);

export const tenantRoutes = {
  createTenant: defineRoute({
    ...all,
    method: 'POST',
    summary: 'Create a tenant',
    body: NewTenant,
    audit: { action: 'tenant.create', body: SETTINGS },
    status: 201,
    reply: Tenant,
  }),
  listTenants: defineRoute({
    ...all,
    method: 'GET',
    summary: 'List tenants',
    query: PageQuery,
    status: 200,
    reply: pageOf(Tenant),
  }),
  getTenant: defineRoute({ ...one, method: 'GET', summary: 'Read a tenant', status: 200, reply: Tenant }),
  updateTenant: defineRoute({
    ...one,
    method: 'PATCH',
    summary: "Change a tenant's grants or limits. Limits that are not named stay, and null removes one",
    body: TenantUpdate,
    audit: { action: 'tenant.update', body: SETTINGS },
    status: 200,
    reply: Tenant,
  }),
};
