import type { ThinkingLevel } from '../../protocol/agents.ts';
import type { Payer, Usage } from '../../protocol/usage.ts';
import type { AssistantEntry, Entry } from '../history.ts';
import type { Price } from './prices.ts';

export type { ThinkingLevel };

export interface ToolSpec {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: object;
}

export interface ModelRequest {
  instructions: string;
  tools: readonly ToolSpec[];
  history: readonly Entry[];
  thinking?: ThinkingLevel;
  /** The same for every call of one conversation, and for no other; providers key their prompt caches on it. */
  cacheKey: string;
  signal: AbortSignal;
  /** Takes the counts that the provider has given so far, for a try that may never reach its end. */
  onUsage?(this: void, usage: Usage): void;
  /** Await it before each try but the first. It rejects if the budget allows no other. */
  beforeRetry?(this: void): Promise<void>;
}

export type ModelEvent =
  | { type: 'text' | 'reasoning'; delta: string }
  /** A piece of the JSON arguments of this reply's `index`-th tool call, from 0. */
  | { type: 'tool-input'; index: number; toolName: string; delta: string }
  /** The call failed and starts again after `delayMs`. What was streamed so far is not part of the reply. */
  | { type: 'retry'; attempt: number; delayMs: number; reason: string };

/** Streams one reply. Rejects with the signal's reason, or with a `BulkheadError` once retrying is of no use. */
export type Model = (request: ModelRequest, onEvent: (event: ModelEvent) => void) => Promise<AssistantEntry>;

export interface OpenModel {
  model: Model;
  /** In tokens, if it is known. */
  contextWindow: number | undefined;
  /** Without one, it cannot run under a cost cap. */
  price?: Price;
  maxOutputTokens?: number;
  /** Set if a provider serves it. */
  payer?: Payer;
}
