import type { Client } from '../../client/index.ts';
import type { AuditActor, AuditEntry } from '../../protocol/audit.ts';
import { parseTime } from '../time.ts';
import { firstItems } from '../pages.ts';
import type { CommonOptions } from '../perform.ts';
import { printList, timeOf, type Columns } from '../table.ts';

export interface AuditOptions extends CommonOptions {
  action?: string;
  actor?: string;
  target?: string;
  outcome?: string;
  since?: string;
  until?: string;
  limit: string;
  tenant?: string;
  admin?: boolean;
}

/** Each part is a value that --actor takes. */
export const whoIs = ({ system, admin, issuer, subject, keyId, tokenId }: AuditActor): string =>
  system ?? [admin && 'admin', issuer, subject ?? keyId ?? tokenId].filter(Boolean).join(' ');

const COLUMNS: Columns<AuditEntry> = {
  TIME: ({ at }) => timeOf(at),
  TENANT: ({ tenant }) => tenant,
  ACTION: ({ action }) => action,
  TARGET: ({ target }) => target,
  OUTCOME: ({ outcome, error }) => (error ? `${outcome}: ${error}` : outcome),
  ACTOR: ({ actor }) => whoIs(actor),
  DETAILS: ({ details }) => (Object.keys(details).length > 0 ? JSON.stringify(details) : undefined),
};

export async function audit(client: Client, options: AuditOptions): Promise<void> {
  const { action, actor, target, outcome, tenant, admin, limit } = options;
  const [since, until] = [parseTime(options.since, '--since'), parseTime(options.until, '--until')];
  const entries = await firstItems(limit, (pageSize) => {
    const query = { limit: pageSize, action, actor, target, outcome, since, until };
    if (admin) return client.items('listAdminAudit', { query: { ...query, tenant } });
    if (tenant !== undefined) return client.items('listTenantAudit', { params: { tenant }, query });
    return client.items('listAudit', { query });
  });
  await printList(entries, COLUMNS, options);
}
