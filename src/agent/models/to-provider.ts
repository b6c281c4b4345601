import { hash } from 'node:crypto';
import type { AssistantMessage, JsonObject, Message, Usage } from '@earendil-works/pi-ai';
import type { AssistantEntry, Content, Entry, ToolCall } from '../history.ts';
import type { ModelSpec } from './providers.ts';

const UNCOUNTED: Usage = {
  input: 0,
  output: 0,
  cacheRead: 0,
  cacheWrite: 0,
  totalTokens: 0,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 },
};

/** What every provider accepts as a call's id, and pi-ai leaves as it is. */
const PORTABLE_ID = /^[\w-]{0,39}[a-z\d]$/i;

const isBlank = (part: Content | AssistantEntry['content'][number]): boolean =>
  part.type === 'text' && part.text.trimStart() === '';

/** Providers refuse blank text, and a message with nothing in it. */
function filled(content: Content[], placeholder: string): Content[] {
  const kept = content.filter((part) => !isBlank(part));
  return kept.length > 0 ? kept : [{ type: 'text', text: placeholder }];
}

/** Models make up names, and providers refuse a history with one that no tool could have. */
const toolName = (name: string): string => name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';

/** pi-ai removes lone surrogates from text, but not from a call's input. */
function wellFormed(value: unknown): unknown {
  if (typeof value === 'string') return value.toWellFormed();
  if (Array.isArray(value)) return value.map(wellFormed);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toWellFormed(), wellFormed(item)]));
}

function wireId(call: ToolCall, spec: ModelSpec, own: boolean): string {
  if (own && spec.api === 'openai-responses' && call.signature) return `${call.id}|${call.signature}`;
  // Some models depend on ids of their own making, such as Kimi's `functions.read:0`.
  if (own || PORTABLE_ID.test(call.id)) return call.id;
  return `call_${hash('sha256', call.id).slice(0, 24)}`;
}

function toAssistant(entry: AssistantEntry, spec: ModelSpec, own: boolean, ids: Map<string, string>): AssistantMessage {
  // OpenAI refuses reasoning that leads to nothing, as when the token limit fell inside it.
  const last = entry.content.findLastIndex((part) => part.type === 'call' || (part.type === 'text' && !isBlank(part)));
  const content: AssistantMessage['content'] = [];
  entry.content.forEach((part, at) => {
    const { signature } = part;
    if (part.type === 'call') {
      const id = wireId(part, spec, own);
      ids.set(part.id, id);
      const input = wellFormed(part.input) as JsonObject;
      content.push({ type: 'toolCall', id, name: toolName(part.name), arguments: input, thoughtSignature: signature });
    } else if (part.type === 'reasoning') {
      const thinking = part.text.toWellFormed();
      if (at < last)
        content.push({ type: 'thinking', thinking, thinkingSignature: signature, redacted: part.redacted });
    } else if (!isBlank(part) || (own && last >= 0 && signature)) {
      content.push({ type: 'text', text: part.text, textSignature: signature });
    }
  });
  return {
    role: 'assistant',
    content,
    // pi-ai drops the reasoning and signatures of a message that another model wrote.
    api: own ? spec.api : '',
    provider: own ? spec.provider : '',
    model: own ? spec.id : '',
    providerThinkingLevel: entry.effort,
    usage: UNCOUNTED,
    stopReason: 'stop',
    timestamp: 0,
  };
}

/** The history as pi-ai's messages, valid for the model `name` whichever models wrote it. */
export function toMessages(history: readonly Entry[], name: string, spec: ModelSpec): Message[] {
  const ids = new Map<string, string>();
  return history.map((entry): Message => {
    if (entry.role === 'assistant') return toAssistant(entry, spec, entry.model === name, ids);
    if (entry.role === 'user') {
      const content = filled(entry.content, '(empty message)');
      // Some compatible servers take only a string.
      const plain = content.length === 1 && content[0]?.type === 'text' ? content[0].text : undefined;
      return { role: 'user', content: plain ?? content, timestamp: 0 };
    }
    return {
      role: 'toolResult',
      toolCallId: ids.get(entry.callId) ?? entry.callId,
      toolName: toolName(entry.toolName),
      content: filled(entry.content, '(no output)'),
      isError: entry.isError,
      timestamp: 0,
    };
  });
}
