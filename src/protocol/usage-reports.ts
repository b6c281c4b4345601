import { z } from 'zod';
import { Label, LAST_TIME, Name, queryNumber, Time } from './common.ts';
import { ownerFilters } from './owners.ts';
import { Basis, Payer, Usage } from './usage.ts';

export const LABEL_PREFIX = 'label:';
export const DIMENSIONS = ['agent', 'model', 'provider', 'payer', 'basis', 'owner'] as const;
export type Dimension = (typeof DIMENSIONS)[number];

const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true })]).transform(Date.parse);
const TIME_FORMS = 'must be milliseconds since 1970, a date such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z';
/** Seconds, a year or 20270131 would be taken for a moment in 1970, and give a wrong bill without a word. */
const milliseconds = queryNumber(0, LAST_TIME).refine((ms) => ms === 0 || ms >= 1e11, TIME_FORMS);
const QueryTime = z.union([milliseconds, isoTime], TIME_FORMS);

const Grouping = z
  .string()
  .regex(
    new RegExp(`^(${DIMENSIONS.join('|')}|${LABEL_PREFIX}[\\w./-]{1,64})$`),
    `must be ${DIMENSIONS.join(', ')} or ${LABEL_PREFIX}NAME`,
  );

export const UsageQuery = z.object({
  from: QueryTime.optional().describe(
    'Rounded down to the hour. Default: the start of the month (UTC) that `to` ends in',
  ),
  to: QueryTime.optional().describe('Not included, and rounded up to the hour. Default: now'),
  bucket: z.enum(['hour', 'day', 'month']).optional().describe('An item for each of these, in UTC'),
  by: z.array(Grouping).max(10).default([]).describe('An item for each value of these'),
  agent: Label.optional().describe('`workflow:NAME` for a workflow'),
  model: Label.optional(),
  provider: Name.optional().describe("A sandbox's"),
  payer: Payer.optional(),
  basis: Basis.optional(),
  ...ownerFilters,
  format: z.enum(['json', 'csv']).default('json'),
});
export type UsageQuery = z.infer<typeof UsageQuery>;

export const UsageTotal = z.object({
  turns: z.number().describe('Model calls'),
  ...Usage.shape,
  sandboxSeconds: z.number(),
  storageByteHours: z.number(),
});
export type UsageTotal = z.infer<typeof UsageTotal>;

/** It has the fields that the query groups by. Null is usage to which the field does not apply. */
export const UsageItem = z.object({
  tenant: Name.optional(),
  start: Time.optional().describe('Of its bucket'),
  agent: z.string().nullish(),
  model: z.string().nullish(),
  provider: z.string().nullish(),
  payer: Payer.optional(),
  basis: Basis.nullish(),
  owner: z.string().nullish(),
  labels: z.record(z.string(), z.string().nullable()).optional(),
  ...UsageTotal.shape,
});
export type UsageItem = z.infer<typeof UsageItem>;

export const UsageReport = z.object({ from: Time, to: Time, items: z.array(UsageItem), total: UsageTotal });
export type UsageReport = z.infer<typeof UsageReport>;

/** The columns of a table that say which group an item is. */
export function columnsOf({ bucket, by }: { bucket?: string; by: readonly string[] }, byTenant: boolean) {
  const columns: Record<string, (item: UsageItem) => string | null | undefined> = {};
  if (byTenant) columns.tenant = (item) => item.tenant;
  if (bucket) columns.start = (item) => new Date(item.start!).toISOString().replace('.000', '');
  for (const name of by) {
    columns[name] = (item) =>
      name.startsWith(LABEL_PREFIX) ? item.labels![name.slice(LABEL_PREFIX.length)] : item[name as Dimension];
  }
  return columns;
}
