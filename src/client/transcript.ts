import type { Chunk, ExtraChunkBody } from '../protocol/chunks.ts';
import type { History, Message, Part, Settlement } from '../protocol/messages.ts';
import { applyToReply, isOpen, startReply } from '../protocol/reducer.ts';
import type { Request } from '../protocol/requests.ts';

export type Activity = Exclude<ExtraChunkBody, { type: `request-${string}` }>;

/** Never changed in place. A message or a part that a chunk leaves alone is the same object afterwards. */
export interface Transcript {
  /** The oldest first. */
  messages: readonly Message[];
  /** By submission id, each with its usage. */
  settlements: Readonly<Record<string, Settlement>>;
  /** The approvals and tool calls that are waiting for an answer. */
  requests: readonly Request[];
  /** Whether some message has not settled yet. */
  busy: boolean;
  /** What is going on that no message shows, such as a retry of the model. */
  activity?: Activity;
}

export const EMPTY_TRANSCRIPT: Transcript = { messages: [], settlements: {}, requests: [], busy: false };

const isBusy = ({ messages, settlements }: Pick<Transcript, 'messages' | 'settlements'>): boolean =>
  messages.some(({ submissionId }) => !(submissionId in settlements));

export const byId = (settlements: readonly Settlement[]): Transcript['settlements'] =>
  Object.fromEntries(settlements.map((one) => [one.submissionId, one]));

export function transcriptOf({ messages, settlements }: History, requests: readonly Request[]): Transcript {
  const known = { messages, settlements: byId(settlements) };
  return { ...known, requests, busy: isBusy(known), activity: undefined };
}

/** The reducer works in place, and only on parts that are open. */
function withChunk(reply: Message, chunk: Chunk): Message {
  const next = { ...reply, parts: reply.parts.map((part) => (isOpen(part) ? { ...part } : part)) };
  applyToReply(next, chunk);
  const isSame = (part: Part, earlier: Part | undefined): earlier is Part =>
    earlier !== undefined && Object.entries(part).every(([name, value]) => earlier[name as keyof Part] === value);
  next.parts = next.parts.map((part, at) => {
    const earlier = reply.parts[at];
    return part === earlier || isSame(part, earlier) ? earlier : part;
  });
  return next;
}

function applyChunk(transcript: Transcript, chunk: Chunk): Partial<Transcript> {
  const { messages, requests } = transcript;
  switch (chunk.type) {
    case 'conversation-reset':
      return transcriptOf(chunk.snapshot, []);
    case 'message-appended':
      return { messages: [...messages, chunk.message], busy: true };
    case 'message-started':
      // A reply is started again after a retry or a signal.
      if (messages.findLast(({ id }) => id === chunk.messageId)) return {};
      return { messages: [...messages, startReply(chunk)], busy: true };
    case 'submission-settled': {
      const { type: _type, conversationId: _id, position: _position, ...settlement } = chunk;
      const settlements = { ...transcript.settlements, [chunk.submissionId]: settlement };
      const open = requests.filter(({ submissionId }) => submissionId !== chunk.submissionId);
      return { settlements, requests: open, busy: isBusy({ messages, settlements }), activity: undefined };
    }
    case 'request-opened':
      // The list of requests is read after the history, so it can be ahead of the chunks.
      return requests.some(({ id }) => id === chunk.request.id) ? {} : { requests: [...requests, chunk.request] };
    case 'request-closed':
      return { requests: requests.filter(({ id }) => id !== chunk.requestId) };
    case 'tool-input-delta':
    case 'model-retry':
    case 'delegated-call':
    case 'compaction':
    case 'log':
      return { activity: chunk };
    default: {
      // Submissions run one at a time, so the reply that is being written is the last.
      const at = messages.findLastIndex(({ role }) => role === 'assistant');
      return at < 0 ? {} : { messages: messages.with(at, withChunk(messages[at]!, chunk)), activity: undefined };
    }
  }
}

export const applyChunks = <State extends Transcript>(state: State, chunks: readonly Chunk[]): State =>
  chunks.reduce((before, chunk) => ({ ...before, ...applyChunk(before, chunk) }), state);
