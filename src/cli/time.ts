import { z } from 'zod';
import { BulkheadError } from '../protocol/errors.ts';
import { parseDuration } from './duration.ts';

const IsoTime = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

/** A day (UTC), a time with its zone, or a duration for that long ago or ahead. */
export function parseTime(text: string | undefined, option: string, way: 'ago' | 'ahead' = 'ago'): number | undefined {
  if (text === undefined) return undefined;
  if (IsoTime.safeParse(text).success) return Date.parse(text);
  if (/^\d+[a-z]+$/i.test(text))
    return Math.max(0, Date.now() + (way === 'ago' ? -1 : 1) * parseDuration(text, option));
  throw new BulkheadError('invalid_request', `${option} must be such as 2027-01-31, 2027-01-31T12:00Z or 7d.`);
}
