import { z } from 'zod';
import { AdminAuditFilter, AuditEntry, AuditFilter } from '../audit.ts';
import { Name, pageOf } from '../common.ts';
import { defineRoute } from './route.ts';

const reads = { method: 'GET', query: AuditFilter, status: 200, reply: pageOf(AuditEntry) } as const;

export const auditRoutes = {
  listAudit: defineRoute({
    ...reads,
    path: '/v1/audit',
    summary: 'List who did what in this tenant, newest first',
    access: 'audit:read',
  }),
  listTenantAudit: defineRoute({
    ...reads,
    path: '/v1/tenants/{tenant}/audit',
    summary: "List a tenant's audit log, as it sees it",
    access: 'admin',
    params: z.object({ tenant: Name }),
  }),
  listAdminAudit: defineRoute({
    ...reads,
    path: '/v1/admin-audit',
    summary: 'List what admins did, also to tenants that have been deleted',
    access: 'admin',
    query: AdminAuditFilter,
  }),
};
