import { BulkheadError } from '../protocol/errors.ts';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function parseDuration(text: string, option: string): number;
export function parseDuration(text: string | undefined, option: string): number | undefined;
export function parseDuration(text: string | undefined, option: string): number | undefined {
  if (text === undefined) return undefined;
  const [, count, unit = ''] = /^([1-9]\d{0,6})(ms|[smhd])$/.exec(text.trim().toLowerCase()) ?? [];
  if (count) return Number(count) * UNIT_MS[unit]!;
  throw new BulkheadError('invalid_request', `${option} must be a duration such as 30s, 15m, 12h or 7d.`);
}
