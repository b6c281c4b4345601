import type { AssistantMessage, AssistantMessageEvent, ToolCall as PiToolCall } from '@earendil-works/pi-ai';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Usage } from '../../protocol/usage.ts';
import type { AssistantEntry, ToolCall } from '../history.ts';
import type { ModelEvent } from './model.ts';

const CUT_OFF = 'The reply reached the output token limit before this call was complete. Send a smaller call.';

const MAX_CALLS = 256;
const MAX_PARTS = 1024;
const MAX_NAME_LENGTH = 256;
const MAX_INPUT_DEPTH = 64;

const malformed = (fault: string): BulkheadError => new BulkheadError('model_error', `The model's reply ${fault}.`);

/** The types of pi-ai hold only as far as the server, which a tenant may control, keeps to its protocol. */
function asText(value: unknown): string {
  if (typeof value !== 'string') throw malformed('has something else where text belongs');
  return value;
}

const nameOf = (value: unknown): string => asText(value ?? '').slice(0, MAX_NAME_LENGTH);

const isDeeperThan = (depth: number, value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  (depth === 0 || Object.values(value).some((inner) => isDeeperThan(depth - 1, inner)));

/** The counts come from a server that a tenant may control, and go into sums. */
function usageOf({ usage }: AssistantMessage): Usage {
  const count = (value: number): number => (Number.isFinite(value) && value > 0 ? value : 0);
  return {
    inputTokens: Math.round(count(usage.input)),
    outputTokens: Math.round(count(usage.output)),
    cacheReadTokens: Math.round(count(usage.cacheRead)),
    cacheWriteTokens: Math.round(count(usage.cacheWrite)),
    costUsd: count(usage.cost.total),
  };
}

/** Passes on a reply's deltas, and returns its final message. */
export async function relay(
  events: AsyncIterable<AssistantMessageEvent>,
  onEvent: (event: ModelEvent) => void,
  onUsage?: (usage: Usage) => void,
): Promise<AssistantMessage> {
  const callIndexes = new Map<number, number>();
  const unfinished = new Set<number>();
  for await (const event of events) {
    switch (event.type) {
      case 'text_delta':
      case 'thinking_delta':
        if (event.delta)
          onEvent({ type: event.type === 'text_delta' ? 'text' : 'reasoning', delta: asText(event.delta) });
        break;
      case 'text_start':
      case 'thinking_start':
        onUsage?.(usageOf(event.partial));
        if (event.contentIndex >= MAX_PARTS) throw malformed(`has over ${MAX_PARTS} parts`);
        break;
      case 'toolcall_start':
        onUsage?.(usageOf(event.partial));
        if (callIndexes.size === MAX_CALLS) throw malformed(`has over ${MAX_CALLS} tool calls`);
        callIndexes.set(event.contentIndex, callIndexes.size);
        unfinished.add(event.contentIndex);
        break;
      case 'toolcall_delta': {
        const { name } = event.partial.content[event.contentIndex] as PiToolCall;
        const index = callIndexes.get(event.contentIndex) ?? 0;
        if (event.delta) onEvent({ type: 'tool-input', index, toolName: nameOf(name), delta: asText(event.delta) });
        break;
      }
      case 'toolcall_end':
        unfinished.delete(event.contentIndex);
        break;
      case 'error':
        onUsage?.(usageOf(event.error));
        return event.error;
      case 'done':
        onUsage?.(usageOf(event.message));
        // pi-ai leaves its guess at the arguments in a call that never ended.
        for (const at of unfinished) (event.message.content[at] as PiToolCall).argumentsError = 'they are incomplete';
        return event.message;
    }
  }
  throw new Error('The stream of pi-ai ended without a final message');
}

interface CompletionChunk {
  choices?: { delta?: { tool_calls?: { index?: number; id?: string; function?: { name?: string } }[] } }[];
}

/** A hook for Chat Completions chunks. Without it, pi-ai merges two calls of one reply that have the same id. */
export function separateRepeatedIds(): (chunk: unknown) => void {
  const firstIndex = new Map<string, number | undefined>();
  return (chunk) => {
    for (const call of (chunk as CompletionChunk | null)?.choices?.[0]?.delta?.tool_calls ?? []) {
      if (!call.id || !call.function?.name) continue;
      if (!firstIndex.has(call.id)) firstIndex.set(call.id, call.index);
      else if (firstIndex.get(call.id) !== call.index) call.id += `_${call.index}`;
    }
  };
}

function toCall(part: PiToolCall, api: string, cutOff: boolean): ToolCall {
  // pi-ai joins OpenAI's call id and item id. Kept apart, the call id can be given a suffix like any other.
  const [id = '', signature] =
    api === 'openai-responses' ? asText(part.id).split('|') : [part.id, part.thoughtSignature];
  const call: ToolCall = {
    type: 'call',
    id: nameOf(id),
    name: nameOf(part.name),
    input: {},
    ...(signature && { signature }),
  };
  if (cutOff) return { ...call, inputError: CUT_OFF };
  if (isDeeperThan(MAX_INPUT_DEPTH, part.arguments))
    return { ...call, inputError: `The arguments are nested over ${MAX_INPUT_DEPTH} deep.` };
  if (part.argumentsError === undefined) return { ...call, input: part.arguments };
  return { ...call, inputError: `The arguments are not a valid JSON object: ${part.argumentsError.slice(0, 500)}` };
}

export function toEntry(message: AssistantMessage, model: string): AssistantEntry {
  const { providerThinkingLevel } = message;
  const atLimit = message.stopReason === 'length';
  const content = message.content.map((part, at): AssistantEntry['content'][number] => {
    if (part.type === 'toolCall') {
      // Even arguments that parse may be cut off: none at all read as an empty object.
      const cutOff = atLimit && (at === message.content.length - 1 || part.argumentsError !== undefined);
      return toCall(part, message.api, cutOff);
    }
    if (part.type === 'text') {
      return { type: 'text', text: part.text, ...(part.textSignature && { signature: part.textSignature }) };
    }
    const { thinking: text, thinkingSignature: signature, redacted } = part;
    return { type: 'reasoning', text, ...(signature && { signature }), ...(redacted && { redacted }) };
  });
  return {
    role: 'assistant',
    content,
    model,
    stop: atLimit ? 'length' : content.some((part) => part.type === 'call') ? 'tools' : 'end',
    usage: usageOf(message),
    ...(providerThinkingLevel && { effort: providerThinkingLevel }),
  };
}
