import { promptTokens } from '../../protocol/usage.ts';
import type { ModelRequest } from '../models/model.ts';
import { fixedTokens, tokensOf } from './tokens.ts';

const MAX_DEFAULT_RESERVE = 20_000;
const DEFAULT_KEEP_RECENT = 8000;
const MAX_NOTE_TOKENS = 4000;
const MIN_NOTE_TOKENS = 200;
/** With less than this for the history, a compaction leaves nothing to work with. */
export const MIN_ROOM = 500;
/** A token is at least a byte, so a count far above the estimate is not one of tokens. */
const MAX_SCALE = 3;

export interface CompactionConfig {
  /** Compaction starts when a call would leave less of the window than this. */
  reserveTokens?: number;
  /** How much of the newest history stays as it is. */
  keepRecentTokens?: number;
}

/** How full the window is, in estimated tokens. Where the window is unknown, its parts are infinite. */
export interface Load {
  /** Of the history. */
  size: number;
  /** What the instructions and tools leave of the window. */
  space: number;
  /** The part of that space which the history may take before it is compacted. */
  room: number;
}

/** What a compacted history may take, in estimated tokens. */
export interface Budget {
  room: number;
  /** More than `room`, for what the model has yet to see and would otherwise get clipped. */
  most: number;
  note: number;
  recent: number;
}

export function measure(request: ModelRequest, contextWindow: number | undefined, config: CompactionConfig): Load {
  const size = tokensOf(request.history);
  if (!contextWindow) return { size, space: Infinity, room: Infinity };
  const fixed = fixedTokens(request);
  const scale = scaleOf(request, fixed + size, contextWindow);
  const space = contextWindow / scale - fixed;
  const reserve = (config.reserveTokens ?? Math.min(MAX_DEFAULT_RESERVE, contextWindow / 4)) / scale;
  return { size, space, room: space - Math.min(reserve, space / 2) };
}

/** How many of the provider's tokens an estimated one is, going by the newest reply. A lower count is not trusted. */
function scaleOf({ history }: ModelRequest, estimate: number, contextWindow: number): number {
  const at = history.findLastIndex((entry) => entry.role === 'assistant');
  const reply = history[at];
  if (reply?.role !== 'assistant') return 1;
  const prompt = promptTokens(reply.usage);
  // Then it was another model, or a count of something else.
  if (prompt > contextWindow) return 1;
  return Math.min(MAX_SCALE, Math.max(1, (prompt + tokensOf(history.slice(at))) / estimate));
}

/** `ceiling` is for a history that the provider has refused, whatever the estimate says. */
export function budgetFor(load: Load, config: CompactionConfig, ceiling = Infinity): Budget {
  const wanted = Math.min(load.room, ceiling);
  const room = Math.max(MIN_ROOM, wanted);
  const { keepRecentTokens } = config;
  return {
    room,
    most: Math.max(room, Math.min((load.room + load.space) / 2, ceiling)),
    note: Math.floor(Math.min(MAX_NOTE_TOKENS, Math.max(MIN_NOTE_TOKENS, room / 5))),
    // Small enough to leave room for many turns before the next compaction.
    recent: Math.min(keepRecentTokens ?? DEFAULT_KEEP_RECENT, wanted / (keepRecentTokens ? 2 : 4)),
  };
}
