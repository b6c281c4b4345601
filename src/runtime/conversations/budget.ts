import type { Budget, Caps } from '../../protocol/budgets.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { fromNanoUsd, toNanoUsd, totalTokens, type Usage } from '../../protocol/usage.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { conversationNotFound } from './log-reader.ts';

type Measure = keyof Caps;
type Scope = keyof Budget | 'month';

/** In whole numbers, so that they compare exactly: the cost is in billionths of a dollar. */
export type Amounts = Record<Measure, number>;

export interface Cap {
  scope: Scope;
  measure: Measure;
  limit: number;
}

const MEASURES = ['costUsd', 'tokens', 'turns'] as const;
const SCOPES = ['submission', 'conversation'] as const;

const REMEDIES: Record<Scope, string> = {
  submission: 'Send another message to go on, or raise the cap.',
  conversation: 'Raise the cap, and send another message to go on.',
  month: "Send another message once an admin has raised the tenant's monthlyCostUsd, or in the next month (UTC).",
};

export const amountsOf = (usage: Usage, turns: number): Amounts => ({
  costUsd: toNanoUsd(usage.costUsd),
  tokens: totalTokens(usage),
  turns,
});

export const budgetOf = ({ budget }: ConversationRow): Budget => JSON.parse(budget ?? '{}') as Budget;

export function setBudget(store: Store, key: ConversationKey, budget: Budget): Promise<Budget> {
  return store.commits.write(key, ({ conversation }) => {
    if (!conversation) throw conversationNotFound();
    conversation.budget = JSON.stringify(budget);
    return budget;
  });
}

export const capOf = (scope: Scope, measure: Measure, limit: number): Cap => ({
  scope,
  measure,
  limit: measure === 'costUsd' ? toNanoUsd(limit) : limit,
});

/** The lowest of each cap that any of the budgets has. */
export function capsOf(budgets: readonly Budget[]): Cap[] {
  return SCOPES.filter((scope) => budgets.some((budget) => budget[scope])).flatMap((scope) =>
    MEASURES.flatMap((measure) => {
      const limit = Math.min(...budgets.map((budget) => budget[scope]?.[measure] ?? Infinity));
      return limit === Infinity ? [] : capOf(scope, measure, limit);
    }),
  );
}

/** What a month has cost is not told, since an end user may read this. */
export function budgetExceeded({ scope, measure, limit }: Cap, spent?: number): BulkheadError {
  const shown = (amount: number): number => (measure === 'costUsd' ? fromNanoUsd(amount) : amount);
  const amount =
    measure === 'costUsd' ? `$${shown(limit)}` : `${limit} ${limit === 1 ? measure.slice(0, -1) : measure}`;
  const message =
    scope === 'month'
      ? `The tenant has reached its monthlyCostUsd of ${amount}.`
      : `The ${scope} has reached its budget of ${amount}.`;
  const meta = { scope, cap: measure, limit: shown(limit), ...(spent !== undefined && { spent: shown(spent) }) };
  return new BulkheadError('budget_exceeded', message, { details: REMEDIES[scope], meta });
}

export function priceUnknown(model: string, { scope }: Cap): BulkheadError {
  const cap = scope === 'month' ? "the tenant's monthlyCostUsd" : `the ${scope}'s cost cap`;
  return new BulkheadError('price_unknown', `${model} has no known price, so it cannot run under ${cap}.`, {
    details: 'The operator can state its price in BULKHEAD_MODEL_PRICES.',
    meta: { scope, model },
  });
}
