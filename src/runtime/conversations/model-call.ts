import { BYTES_PER_TOKEN, fixedTokens, tokensOf } from '../../agent/compaction/tokens.ts';
import type { ModelEvent, ModelRequest, OpenModel } from '../../agent/models/model.ts';
import { costOf, highestCostOf } from '../../agent/models/prices.ts';
import { NO_USAGE, promptTokens, totalTokens, type Charge, type Usage } from '../../protocol/usage.ts';
import { amountsOf, type Amounts } from './budget.ts';

const ASSUMED_MAX_OUTPUT_TOKENS = 64_000;
/** Beyond any real call. The counts may come from a tenant's server or an operator's own model, and go into sums. */
const MAX_TOKENS = 20_000_000;
const MAX_COST_USD = 1000;

const within = (max: number, value: number): number => (value > 0 ? Math.min(value, max) : 0);

/** One try at a model call, and what it is to be charged however it ends. */
export class ModelCall {
  /** `failed` waits for its retry. */
  state: 'unsent' | 'sent' | 'failed' = 'unsent';
  /** What the provider has said so far. */
  reported = NO_USAGE;
  /** What is set aside for it from its tenant's month. */
  held = 0;
  readonly #name: string;
  readonly #opened: OpenModel;
  readonly #request: ModelRequest;
  #promptTokens: number | undefined;
  #deltas = 0;
  #outputBytes = 0;

  constructor(name: string, opened: OpenModel, request: ModelRequest) {
    this.#name = name;
    this.#opened = opened;
    this.#request = request;
  }

  note(event: ModelEvent): void {
    if (event.type === 'retry') return void (this.state = 'failed');
    this.#deltas++;
    this.#outputBytes += Buffer.byteLength(event.delta);
  }

  /** Whether the provider is known to have worked on it. */
  get wasServed(): boolean {
    return this.#deltas > 0 || totalTokens(this.reported) > 0;
  }

  /** The most that it can come to. No token is shorter than a byte. */
  ceiling(): Amounts {
    const { price, maxOutputTokens: outputTokens = ASSUMED_MAX_OUTPUT_TOKENS } = this.#opened;
    const inputTokens = Math.ceil(this.#estimatePrompt() * BYTES_PER_TOKEN);
    const costUsd = price ? highestCostOf(price, inputTokens, outputTokens) : 0;
    return amountsOf({ ...NO_USAGE, inputTokens, outputTokens, costUsd }, 1);
  }

  chargeFor(reply: Usage): Charge {
    // Some OpenAI-compatible servers report nothing.
    return totalTokens(reply) === 0 && this.#opened.payer ? this.estimate() : this.#charge(reply, 'reported');
  }

  /** What has been reported, and for the rest what was sent and received. */
  estimate(): Charge {
    const { reported } = this;
    const received = Math.max(this.#deltas, Math.ceil(this.#outputBytes / BYTES_PER_TOKEN));
    const inputTokens = promptTokens(reported) > 0 ? reported.inputTokens : this.#estimatePrompt();
    const outputTokens = Math.max(reported.outputTokens, received);
    return this.#charge({ ...reported, inputTokens, outputTokens, costUsd: 0 }, 'estimated');
  }

  #charge(given: Usage, basis: Charge['basis']): Charge {
    const { price, payer = 'operator' } = this.#opened;
    const count = (tokens: number): number => Math.round(within(MAX_TOKENS, tokens));
    const tokens = {
      inputTokens: count(given.inputTokens),
      outputTokens: count(given.outputTokens),
      cacheReadTokens: count(given.cacheReadTokens),
      cacheWriteTokens: count(given.cacheWriteTokens),
    };
    const costUsd = within(MAX_COST_USD, given.costUsd || (price ? costOf(price, tokens) : 0));
    return { model: this.#name, payer, basis, usage: { ...tokens, costUsd: Number(costUsd.toFixed(9)) } };
  }

  #estimatePrompt(): number {
    return (this.#promptTokens ??= fixedTokens(this.#request) + tokensOf(this.#request.history));
  }
}
