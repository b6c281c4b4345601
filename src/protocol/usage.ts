import { z } from 'zod';

export const Usage = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number(),
  cacheWriteTokens: z.number(),
  costUsd: z.number().describe('0 for a model with no known price'),
});
export type Usage = z.infer<typeof Usage>;

export type Tokens = Omit<Usage, 'costUsd'>;

export const Payer = z.enum(['operator', 'tenant']).describe('Whose key or account was used');
export type Payer = z.infer<typeof Payer>;

export const Basis = z.enum(['reported', 'estimated']).describe("Whether the tokens are the provider's own count");

/** What one model call is counted as. */
export interface Charge {
  model: string;
  payer: Payer;
  basis: z.infer<typeof Basis>;
  usage: Usage;
}

/** Money is added up in whole billionths of a dollar, so that sums are exact. */
export const toNanoUsd = (usd: number): number => Math.round(usd * 1e9);
export const fromNanoUsd = (nanoUsd: number): number => nanoUsd / 1e9;

export const promptTokens = (usage: Tokens): number =>
  usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
export const totalTokens = (usage: Tokens): number => promptTokens(usage) + usage.outputTokens;

export const NO_USAGE: Usage = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, costUsd: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    costUsd: fromNanoUsd(toNanoUsd(a.costUsd) + toNanoUsd(b.costUsd)),
  };
}
