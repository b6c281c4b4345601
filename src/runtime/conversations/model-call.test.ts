import { expect, test } from 'vitest';
import { NO_USAGE } from '../../protocol/usage.ts';
import { ModelCall } from './model-call.ts';

function callOf(prompt: string) {
  const opened = { contextWindow: undefined, payer: 'tenant', price: { input: 1000, output: 2000 } };
  return new ModelCall('test/m', opened, { instructions: prompt, tools: [], history: [] });
}

test('a server that reports no usage is no way around a cap', () => {
  const call = callOf('x'.repeat(350));
  call.note({ type: 'reasoning', delta: 'é'.repeat(7) });
  call.note({ type: 'text', delta: 'y'.repeat(21) });
  const usage = { ...NO_USAGE, inputTokens: 100, outputTokens: 10, costUsd: 0.12 };
  expect(call.chargeFor(NO_USAGE)).toEqual({ model: 'test/m', payer: 'tenant', basis: 'estimated', usage });
});

test('whatever a server reports fits the columns that it is added to', () => {
  const given = {
    inputTokens: 1e300,
    outputTokens: 1.6,
    cacheReadTokens: -5,
    cacheWriteTokens: NaN,
    costUsd: Infinity,
  };
  expect(callOf('').chargeFor(given).usage).toEqual({ ...NO_USAGE, inputTokens: 2e7, outputTokens: 2, costUsd: 1000 });
});
