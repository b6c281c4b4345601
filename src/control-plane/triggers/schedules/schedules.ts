import { clock } from '../../../platform/clock.ts';
import { DAY_MS } from '../../../protocol/durations.ts';
import { BulkheadError } from '../../../protocol/errors.ts';
import type { Firing, ScheduleDefinition, ScheduleWithTimes } from '../../../protocol/schedules.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { toFiring } from '../../../store/firings.ts';
import { definitionOf, toSchedule, type ScheduleRow, type StoredDefinition } from '../../../store/schedules.ts';
import type { Store } from '../../../store/store.ts';
import { checkCeiling } from '../../../tenants/ceiling.ts';
import { checkSendable } from './firing.ts';
import { checkTiming, timesAfter, type Timing } from './times.ts';

const MAX_SCHEDULES = 1000;
const TIMES_SHOWN = 5;

/** Throws unless the caller could send the schedule's message. */
export type CheckRights = (definition: StoredDefinition) => void;

const notFound = (): BulkheadError => new BulkheadError('schedule_not_found', 'This schedule does not exist.');

const isSame = (a: Timing, b: Timing): boolean => a.cron === b.cron && a.timeZone === b.timeZone && a.at === b.at;

function firstDueTime(timing: Timing, lastDueAt: number, now: number): number | null {
  // A clock that was set back must not bring a due time round again. One that was days ahead was simply wrong.
  return timesAfter(timing, lastDueAt > now && lastDueAt < now + DAY_MS ? lastDueAt : now, 1)[0] ?? null;
}

function withPause(row: ScheduleRow, paused: boolean, now = clock.now()): ScheduleRow {
  if (paused) return { ...row, paused: 1, next_at: null };
  return { ...row, paused: 0, next_at: row.next_at ?? firstDueTime(definitionOf(row), row.last_due_at, now) };
}

function withTimes(row: ScheduleRow): ScheduleWithTimes {
  const schedule = toSchedule(row);
  const { nextAt } = schedule;
  return { ...schedule, nextTimes: nextAt === null ? [] : [nextAt, ...timesAfter(schedule, nextAt, TIMES_SHOWN - 1)] };
}

/** Everything that a caller can do with a schedule. */
export class Schedules {
  readonly #store: Store;
  readonly #runtime: Runtime;

  constructor({ store, runtime }: { store: Store; runtime: Runtime }) {
    this.#store = store;
    this.#runtime = runtime;
  }

  async put(tenant: string, name: string, { paused, ...given }: ScheduleDefinition): Promise<ScheduleWithTimes> {
    await checkSendable(this.#runtime, { tenant, schedule: name }, given);
    const definition = JSON.stringify(given);
    const row = await this.#store.forTenant(tenant).schedules.save(name, (found, count) => {
      const now = clock.now();
      if (!found) checkCeiling('schedules', count, MAX_SCHEDULES);
      // Putting it again, as each deployment may, must not lose a time that is due just then.
      const keepsTimes = found !== undefined && isSame(definitionOf(found), given);
      if (!keepsTimes) checkTiming(given, now);
      const unused = { tenant, name, last_due_at: 0, firings: 0, last_started: 0, created_at: now, updated_at: now };
      const next_at = keepsTimes ? found.next_at : null;
      return withPause(
        { ...unused, paused: 0, held: 0, ...found, definition, next_at },
        paused ?? found?.paused === 1,
        now,
      );
    });
    return withTimes(row);
  }

  async get(tenant: string, name: string): Promise<ScheduleWithTimes> {
    const row = await this.#store.forTenant(tenant).schedules.get(name);
    if (!row) throw notFound();
    return withTimes(row);
  }

  async setPaused(tenant: string, name: string, paused: boolean, check?: CheckRights): Promise<ScheduleWithTimes> {
    const row = await this.#store.forTenant(tenant).schedules.save(name, (found) => {
      if (!found) throw notFound();
      check?.(definitionOf(found));
      return withPause(found, paused);
    });
    return withTimes(row);
  }

  async runNow(tenant: string, name: string, check: CheckRights): Promise<Firing> {
    const firing = await this.#store.forTenant(tenant).schedules.fireNow(name, (row) => check(definitionOf(row)));
    if (!firing) throw notFound();
    this.#runtime.outbox.wake(tenant);
    return toFiring(firing);
  }

  async delete(tenant: string, name: string): Promise<void> {
    if (!(await this.#store.forTenant(tenant).schedules.delete(name))) throw notFound();
  }
}
