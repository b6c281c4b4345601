import type { Vault } from '../../../auth/vault.ts';
import type { AddressGuard } from '../../../platform/address-guard.ts';
import { clock } from '../../../platform/clock.ts';
import { timeOf } from '../../../platform/ids.ts';
import { DAY_MS, HOUR_MS } from '../../../protocol/durations.ts';
import { BulkheadError } from '../../../protocol/errors.ts';
import type { WebhookEvent } from '../../../protocol/events.ts';
import type { Job, JobKind } from '../../../runtime/outbox/job.ts';
import { MAX_KEPT } from '../../../runtime/outbox/outbox.ts';
import type { Queue } from '../../../store/jobs.ts';
import type { Store } from '../../../store/store.ts';
import { toWebhook, type WebhookRow } from '../../../store/webhooks.ts';
import type { Audit } from '../../../tenants/audit.ts';
import { post, type Miss } from './endpoint.ts';
import { secretsOf } from './secrets.ts';

/** More attempts than one event gets, so that a single event which an endpoint cannot take does not disable it. */
const DEAD = { failures: 50, forMs: 3 * DAY_MS };
/** Of one webhook: those that wait, and those that failed and can be replayed. */
export const MAX_UNDELIVERED = 50_000;

export interface WebhookParts {
  store: Store;
  vault: Vault;
  guard: AddressGuard;
  audit: Audit;
}

const unwanted = (why: string): BulkheadError => new BulkheadError('webhook_disabled', `It was not sent: ${why}.`);

const ACTOR = { system: 'webhooks' };

const webhookOf = (store: Store, { tenant, kind }: Queue) =>
  store.forTenant(tenant).webhooks.withUid(kind.split('/')[1]!);

/** What an event reports has happened, so it cannot be refused. The oldest give way, and the audit log hears of it first. */
async function trimLog({ store, audit }: WebhookParts, queue: Queue, signal: AbortSignal): Promise<void> {
  const { jobPruning } = store;
  await jobPruning.trimEnded(queue, { state: 'done', kept: MAX_KEPT }, signal);
  const through = await jobPruning.undoneBeyond(queue, MAX_UNDELIVERED);
  if (through === undefined) return;
  const target = (await webhookOf(store, queue))?.name;
  await audit.record(
    {
      action: 'webhook.drop',
      actor: ACTOR,
      tenant: queue.tenant,
      target,
      details: { through, throughAt: timeOf(through) },
    },
    () => jobPruning.deleteUndone(queue, through, signal),
    (count) => ({ details: { count } }),
  );
}

async function noteFailure({ store, audit }: WebhookParts, seen: WebhookRow, { status }: Miss): Promise<void> {
  const { webhooks } = store.forTenant(seen.tenant);
  const row = await webhooks.noteFailure(seen);
  if (!row || row.disabled) return;
  const isDead = row.failures >= DEAD.failures && row.failing_since! <= clock.now() - DEAD.forMs;
  if (status !== 410 && !isDead) return;
  const reason = status === 410 ? 'gone' : 'failing';
  await audit.record(
    {
      action: 'webhook.disable',
      actor: ACTOR,
      tenant: row.tenant,
      target: row.name,
      details: { reason },
    },
    () => webhooks.disable(row, reason),
  );
}

/** Sends one event to one webhook, as that is now. */
export function deliveryJob(parts: WebhookParts): JobKind<WebhookEvent> {
  async function run({ tenant, kind, payload: event, signal }: Job<WebhookEvent>): Promise<void> {
    const { webhooks } = parts.store.forTenant(tenant);
    const row = await webhookOf(parts.store, { tenant, kind });
    if (!row || row.disabled) throw unwanted('the webhook is disabled');
    // Whoever chose the URL that it has now showed the right to read only these types.
    if (!toWebhook(row).events.includes(event.type)) throw unwanted('the webhook no longer takes this type');

    const miss = await post(parts.guard, { url: row.url, secrets: secretsOf(parts.vault, row), event, signal });
    if (!miss) return row.failing_since === null ? undefined : webhooks.noteSuccess(row);
    await noteFailure(parts, row, miss);
    const { error, status, pauseMs } = miss;
    throw new BulkheadError(status === 410 ? 'webhook_disabled' : 'webhook_failed', error, {
      meta: { status, pauseMs },
    });
  }

  // About three days in all.
  const retries = { maxFailures: 20, firstPauseMs: 5000, maxPauseMs: 10 * HOUR_MS };
  return { run, trim: (queue, signal) => trimLog(parts, queue, signal), ...retries };
}
