import { setImmediate as nextTurn } from 'node:timers/promises';
import { clock } from '../../platform/clock.ts';
import { DAY_MS } from '../../protocol/durations.ts';
import type { Retention, Tenant } from '../../protocol/tenants.ts';
import type { Store } from '../../store/store.ts';
import type { Audit } from '../../tenants/audit.ts';
import type { Runtime } from '../runtime.ts';

const KINDS = {
  conversationDays: 'conversations',
  workspaceDays: 'workspaces',
  snapshotDays: 'snapshots',
  commandDays: 'commands',
  reviewDays: 'reviews',
  usageDays: 'usage',
  auditDays: 'audit',
} as const satisfies Record<keyof Retention, string>;

type Kind = (typeof KINDS)[keyof Retention];

export interface RetentionOptions {
  store: Store;
  runtime: Runtime;
  audit: Audit;
}

/** Deletes what is older than its tenant keeps it. A suspended tenant keeps everything. */
export async function applyRetention(options: RetentionOptions, signal: AbortSignal): Promise<void> {
  const { store, runtime } = options;
  if (!(await store.transitions.isFirstRunner(runtime.runnerId))) return;
  const failures: unknown[] = [];
  for await (const { id, retention } of store.tenants.all()) {
    for (const setting of Object.keys(retention) as (keyof Retention)[]) {
      signal.throwIfAborted();
      // A pass can be long, and the admin may have changed their mind.
      const tenant = retention[setting] && (await store.tenants.get(id));
      if (tenant) await applyOne(options, tenant, setting, signal).catch((error: unknown) => failures.push(error));
    }
  }
  if (failures.length > 0) throw new AggregateError(failures, 'Some old things were left');
}

async function applyOne(options: RetentionOptions, tenant: Tenant, setting: keyof Retention, signal: AbortSignal) {
  const [kind, days] = [KINDS[setting], tenant.retention[setting]];
  if (!days || tenant.state !== 'active') return;
  const before = clock.now() - days * DAY_MS;
  if (!(await options.store.forTenant(tenant.id).retention.any(kind, before))) return;
  await options.audit.record(
    {
      action: 'retention.delete',
      actor: { system: 'retention' },
      tenant: tenant.id,
      target: kind,
      details: { before },
    },
    () => deleteOld(options, tenant.id, kind, before, signal),
    (count) => ({ details: { count } }),
  );
}

async function deleteOld(
  { store, runtime }: RetentionOptions,
  tenant: string,
  kind: Kind,
  before: number,
  signal: AbortSignal,
) {
  const { retention } = store.forTenant(tenant);
  let count = 0;
  if (kind === 'workspaces') {
    for (let more; !signal.aborted && (more = await retention.expireWorkspaces(before)); await nextTurn())
      count += more;
  } else if (kind === 'conversations') {
    for (let rows = await retention.conversations(before, ''); rows.length > 0;) {
      for (const row of rows) {
        await nextTurn(undefined, { signal });
        if (await runtime.conversations.deleteIfIdle(row)) count++;
      }
      rows = await retention.conversations(before, rows.at(-1)!.uid);
    }
  } else {
    count = await retention.delete(kind, before, signal);
  }
  return count;
}
