import { z } from 'zod';

export const Caps = z
  .strictObject({
    costUsd: z.number().min(0),
    tokens: z.int().min(0).describe('Input, output, cache reads and cache writes together'),
    turns: z.int().min(0).describe('Model calls, those of subagents and compaction included'),
  })
  .partial();
export type Caps = z.infer<typeof Caps>;

/** Wherever several apply, the lowest of each cap holds. */
export const Budget = z.strictObject({ submission: Caps, conversation: Caps }).partial();
export type Budget = z.infer<typeof Budget>;
