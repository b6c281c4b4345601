import { clock } from '../../platform/clock.ts';
import { toNanoUsd, type Charge } from '../../protocol/usage.ts';
import type { Change } from '../../store/change.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { Use } from '../../store/usage-rows.ts';

/** What a run has spent since its last write. It rides in the next one, and so is counted once, under the lease. */
export interface Spending {
  charges: Charge[];
  /** The holds of the calls that have ended. */
  released: number;
  /** What the calls under way are to be charged if this is the run's last write. */
  unfinished: Charge[];
}

export const unfinishedCalls = ({ open_calls }: ConversationRow): Charge[] =>
  open_calls === null ? [] : (JSON.parse(open_calls) as Charge[]);

export function writeSpending(change: Change, row: ConversationRow, { charges, released, unfinished }: Spending): void {
  for (const charge of charges) change.uses.push(toUse(row, charge));
  row.held = Math.max(0, row.held - released);
  row.open_calls = unfinished.length > 0 ? JSON.stringify(unfinished) : null;
}

const toUse = ({ tenant, agent, owner, labels }: ConversationRow, { usage, ...call }: Charge): Use => ({
  tenant,
  at: clock.now(),
  subject: { ...call, agent, owner, labels },
  amounts: {
    turns: 1,
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
    cost_nano_usd: toNanoUsd(usage.costUsd),
  },
});
