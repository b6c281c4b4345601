import type { Client } from '../client/index.ts';
import { columnsOf, type UsageReport, type UsageTotal } from '../protocol/usage-reports.ts';
import { parseTime } from './time.ts';
import { print, printJson, write } from './output.ts';
import type { CommonOptions } from './perform.ts';
import { aligned, timeOf } from './table.ts';

export interface UsageOptions extends CommonOptions {
  from?: string;
  to?: string;
  bucket?: 'hour' | 'day' | 'month';
  by?: string[];
  agent?: string;
  model?: string;
  owner?: string;
  label?: string[];
  payer?: 'operator' | 'tenant';
  tenant?: string;
  allTenants?: boolean;
  csv?: boolean;
}

const MEASURES: Record<string, (total: UsageTotal) => string | number> = {
  TURNS: (total) => total.turns,
  INPUT: (total) => total.inputTokens,
  OUTPUT: (total) => total.outputTokens,
  'CACHE READ': (total) => total.cacheReadTokens,
  'CACHE WRITE': (total) => total.cacheWriteTokens,
  COST: (total) => `$${total.costUsd.toFixed(4)}`,
  'SANDBOX S': (total) => total.sandboxSeconds.toFixed(1),
  'STORAGE GB-H': (total) => (total.storageByteHours / 1e9).toFixed(3),
};

export async function usage(client: Client, options: UsageOptions): Promise<void> {
  const { bucket, agent, model, owner, label, payer, tenant } = options;
  const [from, to] = [parseTime(options.from, '--from'), parseTime(options.to, '--to')];
  const by = options.by?.flatMap((names) => names.split(/, */)) ?? [];
  const query = {
    from,
    to,
    bucket,
    by,
    agent,
    model,
    owner,
    label,
    payer,
    format: options.csv ? 'csv' : 'json',
  } as const;
  const byTenant = options.allTenants ?? tenant !== undefined;
  const response = await (byTenant
    ? client.open('getTenantsUsage', { query: { ...query, tenant } })
    : client.open('getUsage', { query }));
  if (options.csv) return write(process.stdout, await response.text());
  const report = (await response.json()) as UsageReport;
  if (options.json) return printJson(report);

  const groups = Object.entries(columnsOf({ bucket, by }, byTenant));
  const measuresOf = (total: UsageTotal) => Object.values(MEASURES).map((cellOf) => cellOf(total));
  const items = groups.length > 0 ? report.items : [];
  const table = aligned([
    [...groups.map(([name]) => name.toUpperCase()), ...Object.keys(MEASURES)],
    ...items.map((item) => [...groups.map(([, cellOf]) => cellOf(item)), ...measuresOf(item)]),
    [...groups.map((_, at) => (at === 0 ? 'TOTAL' : '')), ...measuresOf(report.total)],
  ]);
  await print([`From ${timeOf(report.from)} to ${timeOf(report.to)}`, ...table]);
}
