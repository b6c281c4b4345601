import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from '../../platform/logger.ts';
import { repeat } from '../../platform/repeat.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { DELIVERY_JOB } from '../../store/events.ts';
import { FIRING_JOB } from '../../store/firings.ts';
import { definitionOf, type Plan, type ScheduleRow } from '../../store/schedules.ts';
import { firingJob } from './schedules/firing.ts';
import { Schedules } from './schedules/schedules.ts';
import { planDue } from './schedules/times.ts';
import { deliveryJob, type WebhookParts } from './webhooks/delivery.ts';
import { Webhooks } from './webhooks/webhooks.ts';

export interface TriggerParts extends WebhookParts {
  runtime: Runtime;
  logger: Logger;
}

async function fireDueSchedules({ store, runtime, logger }: TriggerParts, signal: AbortSignal): Promise<void> {
  function plan(row: ScheduleRow, now: number): Plan {
    try {
      return planDue(definitionOf(row), row.next_at!, now);
    } catch (err) {
      // As with a time zone that this Node.js does not know. It must not stay ahead of all the others.
      logger.error({ err, tenant: row.tenant, schedule: row.name }, 'Could not read a schedule, so it has been ended');
      return { dues: [{ dueAt: row.next_at!, missed: true }], nextAt: null };
    }
  }
  for (; !signal.aborted; await nextTurn()) {
    const tenants = await store.dueSchedules.advance(plan);
    if (tenants.size === 0) return;
    for (const tenant of tenants) runtime.outbox.wake(tenant);
  }
}

/** Schedules and outgoing webhooks. Due times are looked for until `cleanUp`. */
export function openTriggers(parts: TriggerParts, cleanUp: AsyncDisposableStack) {
  const { outbox } = parts.runtime;
  outbox.define(FIRING_JOB, firingJob(parts));
  outbox.define(DELIVERY_JOB, deliveryJob(parts));
  const pass = (signal: AbortSignal) => fireDueSchedules(parts, signal);
  const chore = { name: 'look for due schedules', everyMs: 1000, firstAfterMs: 1000, pass };
  cleanUp.adopt(repeat(chore, parts.logger), (repeating) => repeating.stop());
  return { schedules: new Schedules(parts), webhooks: new Webhooks(parts, outbox) };
}
