import { expect, test } from 'vitest';
import { costOf, highestCostOf, statedPrices } from './prices.ts';

const costing = (input: number) => ({ input, output: 0 });

test("a model's own price comes before the longest pattern that fits", () => {
  const priceOf = statedPrices(
    JSON.stringify({ 'openai/*': costing(1), 'openai/big*': costing(2), 'openai/big': costing(3) }),
  );
  const names = ['openai/small', 'openai/big-2', 'openai/big', 'openai-compatible/big'];
  expect(names.map((name) => priceOf(name)?.input)).toEqual([1, 2, 3, undefined]);
});

test.each([
  ['input: 1', /must be JSON/],
  ['[]', /BULKHEAD_MODEL_PRICES/],
  ['{"llama": {"input": 1, "output": 1}}', /must be a provider\/model/],
  ['{"openai/*-mini": {"input": 1, "output": 1}}', /must be a provider\/model/],
  ['{"openai/a": {"input": 1}}', /output/],
  ['{"openai/a": {"input": -1, "output": 1}}', /input/],
  ['{"openai/a": {"input": 1, "output": 1, "cache_read": 1}}', /cache_read/],
])('refuses %s', (json, message) => {
  expect(() => statedPrices(json)).toThrow(message);
});

test('a large prompt has the rates of its tier, and the highest cost assumes the dearest kind of input', () => {
  const price = { input: 1, output: 5, tiers: [{ inputTokensAbove: 1e6, input: 2, output: 10, cacheWrite: 3 }] };
  const tokens = { inputTokens: 5e5, cacheReadTokens: 5e5, cacheWriteTokens: 0, outputTokens: 1e6 };
  expect(costOf(price, tokens)).toBe(6);
  expect(costOf(price, { ...tokens, cacheWriteTokens: 1e6 })).toBe(15);
  expect(highestCostOf(price, 2e6, 1e6)).toBe(16);
});
