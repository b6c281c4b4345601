import type { Entry } from '../../agent/history.ts';
import type { ModelRequest } from '../../agent/models/model.ts';
import { maskText } from '../../connectors/masking.ts';
import { withoutCredentials } from '../../platform/credentials.ts';
import type { Attributes } from '../../platform/telemetry/index.ts';

// Prompts and replies in the GenAI conventions' format, for an operator who has asked for them.

const MAX_TEXT_LENGTH = 16 * 1024;
/** A collector refuses a whole batch that is too large. */
const MAX_JSON_LENGTH = 128 * 1024;

export const FINISH_REASONS = { end: 'stop', tools: 'tool_call', length: 'length' };

function toMessage(entry: Entry): object {
  if (entry.role === 'result') {
    const response = entry.content.map((part) => (part.type === 'text' ? part.text : `[${part.mimeType}]`)).join('\n');
    return { role: 'tool', parts: [{ type: 'tool_call_response', id: entry.callId, response }] };
  }
  const parts = entry.content.map((part) => {
    if (part.type === 'call') return { type: 'tool_call', id: part.id, name: part.name, arguments: part.input };
    if (part.type === 'image') return { type: 'text', content: `[${part.mimeType}]` };
    return { type: part.type, content: part.text };
  });
  return { role: entry.role, parts, finish_reason: 'stop' in entry ? FINISH_REASONS[entry.stop] : undefined };
}

function toJson(value: object[], secrets: readonly string[]): string {
  let room = MAX_JSON_LENGTH;
  return JSON.stringify(value, (key, item: unknown) => {
    if (typeof item !== 'string' || key === 'role' || key === 'type') return item;
    // Masked before it is cut, or the start of a secret would be left.
    const text = withoutCredentials(maskText(item, secrets));
    const length = Math.min(text.length, MAX_TEXT_LENGTH, room);
    room -= length;
    return length < text.length ? `${text.slice(0, length).toWellFormed()}…` : text;
  });
}

/** Only what has come since the last reply, so that a trace holds each message once. */
export function inputOf({ instructions, history }: ModelRequest, secrets: readonly string[]): Attributes {
  const added = history.slice(history.findLastIndex(({ role }) => role === 'assistant') + 1);
  return {
    'gen_ai.system_instructions': toJson([{ type: 'text', content: instructions }], secrets),
    'gen_ai.input.messages': toJson(added.map(toMessage), secrets),
  };
}

export const outputOf = (reply: Entry, secrets: readonly string[]): Attributes => ({
  'gen_ai.output.messages': toJson([toMessage(reply)], secrets),
});
