import { z } from 'zod';
import { validate } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { promptTokens, type Tokens } from '../../protocol/usage.ts';
import { PROVIDERS, type ModelSpec } from './providers.ts';

export const MODEL_PRICES = 'BULKHEAD_MODEL_PRICES';

/** In US dollars for a million tokens. Cached tokens cost as much as other input, unless they have a rate. */
export interface Rates {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

export interface Price extends Rates {
  /** Rates for the whole of a call whose prompt is larger than this. */
  tiers?: readonly (Rates & { inputTokensAbove: number })[];
}

const rate = z.number().min(0).max(10_000);
const StatedPrices = z.record(
  z
    .string()
    .regex(
      new RegExp(`^(${PROVIDERS.map(({ id }) => id).join('|')})/(?=.)[^*\\s]*\\*?$`),
      'must be a provider/model, which may end in "*"',
    ),
  z.strictObject({ input: rate, output: rate, cacheRead: rate.optional(), cacheWrite: rate.optional() }),
);

/** Reads the operator's prices, and returns their lookup. A model's own name comes first, and then the longest pattern. */
export function statedPrices(json = '{}'): (model: string) => Price | undefined {
  let given: unknown;
  try {
    given = JSON.parse(json);
  } catch {
    const example = '{"openai-compatible/*": {"input": 0.5, "output": 2}}';
    throw new BulkheadError('invalid_request', `${MODEL_PRICES} must be JSON, such as ${example}.`);
  }
  const prices = new Map(Object.entries(validate(StatedPrices, given, MODEL_PRICES)));
  const patterns = [...prices].filter(([name]) => name.endsWith('*')).sort(([a], [b]) => b.length - a.length);
  return (model) => prices.get(model) ?? patterns.find(([name]) => model.startsWith(name.slice(0, -1)))?.[1];
}

/** The lists have 0 both for what is free and for routers, whose price depends on the model that they choose. */
export const listedPrice = ({ id, cost, provider }: ModelSpec): Price | undefined =>
  cost.input > 0 || cost.output > 0 || (provider === 'openrouter' && id.endsWith(':free')) ? cost : undefined;

export function costOf(price: Price, tokens: Tokens): number {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = tokens;
  const tier = price.tiers?.findLast(({ inputTokensAbove }) => promptTokens(tokens) > inputTokensAbove);
  const { input, output, cacheRead = input, cacheWrite = input } = tier ?? price;
  return (
    (input * inputTokens + output * outputTokens + cacheRead * cacheReadTokens + cacheWrite * cacheWriteTokens) / 1e6
  );
}

/** The most that a call of this size can cost, however the provider caches its prompt. */
export function highestCostOf(price: Price, prompt: number, outputTokens: number): number {
  const none = { inputTokens: 0, outputTokens, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const kinds = ['inputTokens', 'cacheReadTokens', 'cacheWriteTokens'];
  return Math.max(...kinds.map((kind) => costOf(price, { ...none, [kind]: prompt })));
}
