import { BulkheadError, type Client } from '../../client/index.ts';
import type { AuditActor, AuditEntry } from '../../protocol/audit.ts';
import { parseTime } from '../duration.ts';
import { everyItem } from '../pages.ts';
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
  if (!/^(all|[1-9]\d*)$/.test(limit)) throw new BulkheadError('invalid_request', '--limit must be a number, or all.');
  const [since, until] = [parseTime(options.since, '--since'), parseTime(options.until, '--until')];
  const entries: AuditEntry[] = [];
  const all = everyItem((page) => {
    const query = { ...page, action, actor, target, outcome, since, until };
    if (admin) return client.call('listAdminAudit', { query: { ...query, tenant } });
    if (tenant !== undefined) return client.call('listTenantAudit', { params: { tenant }, query });
    return client.call('listAudit', { query });
  });
  for await (const entry of all) if (entries.push(entry) === Number(limit)) break;
  await printList(entries, COLUMNS, options);
}
