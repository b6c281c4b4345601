import { HOUR_MS } from '../protocol/durations.ts';

export const startOfHour = (time: number): number => Math.floor(time / HOUR_MS) * HOUR_MS;

/** In UTC. */
export function startOfMonth(time: number): number {
  const date = new Date(time);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth());
}
