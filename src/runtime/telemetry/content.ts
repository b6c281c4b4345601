import type { Entry } from '../../agent/history.ts';
import type { ModelRequest } from '../../agent/models/model.ts';
import { maskText } from '../../connectors/masking.ts';
import { withoutCredentials } from '../../platform/credentials.ts';
import type { Attributes } from '../../platform/telemetry/index.ts';

// Prompts and replies in the GenAI conventions' format, for an operator who has asked for them.

const MAX_NAME_LENGTH = 100;
const MAX_TEXT_LENGTH = 16 * 1024;
/** A collector refuses a whole batch that is too large. */
const MAX_JSON_LENGTH = 128 * 1024;

export const FINISH_REASONS = { end: 'stop', tools: 'tool_call', length: 'length' };

/** Masks and cuts the texts of one attribute. */
function textFitter(secrets: readonly string[]) {
  let room = MAX_JSON_LENGTH;
  const mask = (text: string): string => withoutCredentials(maskText(text, secrets));
  function cut(text: string): string {
    const length = Math.min(text.length, MAX_TEXT_LENGTH, room);
    room -= length;
    return length < text.length ? `${text.slice(0, length).toWellFormed()}…` : text;
  }
  // Before it is JSON, in which a secret could look different.
  function maskAll(_key: string, item: unknown): unknown {
    if (typeof item === 'string') return mask(item);
    if (!item || typeof item !== 'object' || Array.isArray(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([key, value]) => [mask(key), value]));
  }
  return {
    // Masked before it is cut, or the start of a secret would be left.
    text: (text: string): string => cut(mask(text)),
    name: (name: string): string => mask(name).slice(0, MAX_NAME_LENGTH).toWellFormed(),
    /** Arguments that are too long become the start of their JSON. */
    arguments(input: object): unknown {
      const json = JSON.stringify(input, maskAll);
      const kept = cut(json);
      return kept === json ? JSON.parse(json) : kept;
    },
  };
}

function toMessage(entry: Entry, fit: ReturnType<typeof textFitter>): object {
  if (entry.role === 'result') {
    const text = entry.content.map((part) => (part.type === 'text' ? part.text : `[${part.mimeType}]`)).join('\n');
    return {
      role: 'tool',
      parts: [{ type: 'tool_call_response', id: fit.name(entry.callId), response: fit.text(text) }],
    };
  }
  const parts = entry.content.map((part) => {
    if (part.type === 'call')
      return {
        type: 'tool_call',
        id: fit.name(part.id),
        name: fit.name(part.name),
        arguments: fit.arguments(part.input),
      };
    if (part.type === 'image') return { type: 'text', content: fit.text(`[${part.mimeType}]`) };
    return { type: part.type, content: fit.text(part.text) };
  });
  return { role: entry.role, parts, finish_reason: 'stop' in entry ? FINISH_REASONS[entry.stop] : undefined };
}

function toJson(entries: Entry[], secrets: readonly string[]): string {
  const fit = textFitter(secrets);
  return JSON.stringify(entries.map((entry) => toMessage(entry, fit)));
}

/** Only what has come since the last reply, so that a trace holds each message once. */
export function inputOf({ instructions, history }: ModelRequest, secrets: readonly string[]): Attributes {
  const added = history.slice(history.findLastIndex(({ role }) => role === 'assistant') + 1);
  return {
    'gen_ai.system_instructions': JSON.stringify([{ type: 'text', content: textFitter(secrets).text(instructions) }]),
    'gen_ai.input.messages': toJson(added, secrets),
  };
}

export const outputOf = (reply: Entry, secrets: readonly string[]): Attributes => ({
  'gen_ai.output.messages': toJson([reply], secrets),
});
