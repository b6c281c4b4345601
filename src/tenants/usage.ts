import { clock } from '../platform/clock.ts';
import { startOfHour, startOfMonth } from '../platform/periods.ts';
import { HOUR_MS } from '../protocol/durations.ts';
import { BulkheadError } from '../protocol/errors.ts';
import {
  LABEL_PREFIX,
  type UsageItem,
  type UsageQuery,
  type UsageReport,
  type UsageTotal,
} from '../protocol/usage-reports.ts';
import { fromNanoUsd } from '../protocol/usage.ts';
import type { TenantStore } from '../store/store.ts';
import { MEASURES, type Measures } from '../store/usage-rows.ts';
import type { UsageFilter, UsageSum } from '../store/usage.ts';

const MAX_ITEMS = 100_000;

const nothing = (): Measures => Object.fromEntries(MEASURES.map((name) => [name, 0])) as Measures;

function addTo(total: Measures, amounts: Measures): void {
  for (const name of MEASURES) total[name] += amounts[name];
}

export const toTotal = (amounts: Measures): UsageTotal => ({
  turns: amounts.turns,
  inputTokens: amounts.input_tokens,
  outputTokens: amounts.output_tokens,
  cacheReadTokens: amounts.cache_read_tokens,
  cacheWriteTokens: amounts.cache_write_tokens,
  costUsd: fromNanoUsd(amounts.cost_nano_usd),
  sandboxSeconds: amounts.sandbox_ms / 1000,
  storageByteHours: amounts.storage_byte_hours,
});

function toItem({ start, values, amounts }: UsageSum, { bucket, by }: UsageFilter): UsageItem {
  const item: Record<string, unknown> = bucket ? { start } : {};
  const labels: [string, string | null][] = [];
  for (const [at, name] of by.entries()) {
    if (name.startsWith(LABEL_PREFIX)) labels.push([name.slice(LABEL_PREFIX.length), values[at]!]);
    else item[name] = values[at];
  }
  return { ...item, ...(labels.length > 0 && { labels: Object.fromEntries(labels) }), ...toTotal(amounts) };
}

function toFilter(query: UsageQuery): UsageFilter {
  // This hour is whole only at its end.
  const to = startOfHour((query.to ?? clock.now() + 1) + HOUR_MS - 1);
  const from = query.from === undefined ? startOfMonth(to - 1) : startOfHour(query.from);
  if (from > to) throw new BulkheadError('invalid_request', 'Invalid query: from is after to.');
  return { ...query, from, to, by: [...new Set(query.by)] };
}

/** In the order of time, and then of the values. */
async function groupsOf(
  store: TenantStore,
  filter: UsageFilter,
  room: number,
  signal: AbortSignal,
): Promise<UsageSum[]> {
  const groups = new Map<string, UsageSum>();
  for await (const sums of store.usage.sums(filter)) {
    signal.throwIfAborted();
    for (const sum of sums) {
      if (filter.bucket === 'month') sum.start = startOfMonth(sum.start);
      // No value is empty, or holds a line break.
      const key = `${String(sum.start).padStart(15)}\n${sum.values.join('\n')}`;
      const group = groups.get(key);
      if (group) addTo(group.amounts, sum.amounts);
      else groups.set(key, sum);
    }
    if (groups.size > room) {
      const details = 'Ask for a shorter time, larger buckets or fewer groups.';
      throw new BulkheadError('too_large', `A usage report can have at most ${MAX_ITEMS} items.`, { details });
    }
  }
  return [...groups.keys()].sort().map((key) => groups.get(key)!);
}

/** With `byTenant`, each item names its tenant. */
export async function reportUsage(
  stores: Iterable<TenantStore>,
  query: UsageQuery,
  { byTenant, signal }: { byTenant: boolean; signal: AbortSignal },
): Promise<UsageReport> {
  const filter = toFilter(query);
  const items: UsageItem[] = [];
  const total = nothing();
  for (const store of stores) {
    for (const group of await groupsOf(store, filter, MAX_ITEMS - items.length, signal)) {
      items.push({ ...(byTenant && { tenant: store.tenant }), ...toItem(group, filter) });
      addTo(total, group.amounts);
    }
  }
  return { from: filter.from, to: filter.to, items, total: toTotal(total) };
}
