import { BulkheadError } from '../../protocol/errors.ts';
import { Limits } from '../../protocol/limits.ts';
import { Retention, type TenantUpdate } from '../../protocol/tenants.ts';
import { commaList, parseNumber, parsePair } from '../values.ts';

export interface SettingOptions {
  providers?: string;
  operatorModels?: boolean;
  operatorProviders?: string;
  programs?: string;
  network?: 'none' | 'all';
  allow?: string[];
  limit?: string[];
  retention?: string[];
}

/** The units that people write around a number, where they can mean only one thing. */
const withoutUnit = (name: string, text: string): string =>
  name.endsWith('Days') ? text.replace(/d$/i, '') : name.endsWith('Usd') ? text.replace(/^\$/, '') : text;

function parseAmount(name: string, text: string): number | null {
  if (text.toLowerCase() === 'none') return null;
  const [, count, prefix, binary] = (name === 'storageBytes' && /^([\d.]+) ?([kmgt])(i?)b?$/i.exec(text)) || [];
  if (!prefix) return parseNumber(withoutUnit(name, text), name)!;
  return Math.round(parseNumber(count, name)! * (binary ? 1024 : 1000) ** ' kmgt'.indexOf(prefix.toLowerCase()));
}

function parseAmounts(pairs: string[] | undefined, known: string[], option: string) {
  // As `tenant show` prints them.
  const amounts = pairs
    ?.flatMap((list) => list.split(/,\s*(?=[a-z])/i))
    .map((pair) => {
      const [given, value] = parsePair(pair, option);
      const name = known.find((other) => other.toLowerCase() === given.toLowerCase().replaceAll(/[-_]/g, ''));
      if (!name) throw new BulkheadError('invalid_request', `${option} has no "${given}". It has ${known.join(', ')}.`);
      return [name, parseAmount(name, value)] as const;
    });
  return amounts && Object.fromEntries(amounts);
}

/** What is not given stays undefined, and so is not sent. */
export const parseSettings = (options: SettingOptions): TenantUpdate => ({
  providers: commaList(options.providers),
  operatorModels: options.operatorModels,
  operatorProviders: commaList(options.operatorProviders),
  programs: commaList(options.programs),
  network: options.allow ? { allow: options.allow } : options.network,
  limits: parseAmounts(options.limit, Object.keys(Limits.shape), '--limit'),
  retention: parseAmounts(options.retention, Object.keys(Retention.shape), '--retention'),
});
