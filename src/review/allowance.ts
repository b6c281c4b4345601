import { useApprovals } from '../agent/hooks/approvals.ts';
import { rootFrameFor } from '../agent/hooks/frame.ts';
import type { Progress } from '../agent/journal.ts';
import { Caps } from '../protocol/budgets.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { amountsOf } from '../runtime/conversations/budget.ts';

const MAX_TOOL_CALLS = 100;
const MAX_REFUSED_CALLS = 20;
/** The rest of a cap is kept for handing in the result. */
const PART_FOR_LOOKING = 2 / 3;

function isUsedUp({ toolCalls, usage, turns = 0, budget }: Progress): boolean {
  const spent = amountsOf(usage, turns);
  const isNear = (measure: keyof Caps) =>
    spent[measure] >= PART_FOR_LOOKING * (budget?.submission?.[measure] ?? Infinity);
  return toolCalls.length >= MAX_TOOL_CALLS || Caps.keyof().options.some(isNear);
}

/** Refuses every tool but `submit` before a cap would end the work with nothing to show for it. */
export function useAllowance(submit: string): void {
  const { instance } = rootFrameFor('useAllowance');
  const calls = instance.progress.toolCalls.length;
  if (calls >= MAX_TOOL_CALLS + MAX_REFUSED_CALLS)
    throw new BulkheadError('result_unavailable', `The model made ${calls} tool calls, and did not come to an end.`);
  // Said in a tool's result, since new instructions would cost the whole cached prompt.
  const advice = `Your budget is used up. Finish now, with ${submit} if it is due, and say what you left unchecked.`;
  useApprovals({
    [submit]: 'allow',
    '*': () => {
      if (isUsedUp(instance.progress)) throw new BulkheadError('budget_exceeded', advice);
      return 'allow';
    },
  });
}
