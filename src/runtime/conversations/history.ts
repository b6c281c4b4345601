import { formatOffset, type Chunk } from '../../protocol/chunks.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { History, HistoryPage, Message, Settlement } from '../../protocol/messages.ts';
import { addPart, applyToReply, startReply } from '../../protocol/reducer.ts';
import type { Usage } from '../../protocol/usage.ts';
import type { ConversationQueries } from '../../store/conversations.ts';
import type { ConversationRow } from '../../store/schema.ts';
import { conversationNotFound } from './log-reader.ts';

export interface HistoryQuery {
  limit?: number;
  from?: string;
  before?: string;
  /** How many of the newest settlements. Default: all. */
  settlements?: number;
  withUsage?: boolean;
}

/** What is known of a reply only from the log. `start` is set until its first parts have been stored as a message. */
export interface ReplyTail extends Pick<Message, 'parts' | 'metadata'> {
  start?: Message;
}

/** A history whose messages are read a page at a time, since it can be far larger than is safe to hold. */
export interface OpenHistory {
  fields: Omit<History, 'messages'> | Omit<HistoryPage, 'messages'>;
  pages: AsyncIterable<Message[]>;
}

export async function openHistory(
  queries: ConversationQueries,
  row: ConversationRow,
  { limit, from, before, settlements: wanted, withUsage }: HistoryQuery,
): Promise<OpenHistory> {
  const identity = { v: 1, conversationId: row.id } as const;
  if (before !== undefined) {
    const last = ordinalOf(before, row) - 1;
    const first = Math.max(1, last + 1 - (limit ?? last));
    return { fields: { ...identity, before: cursorAt(first, row) }, pages: readMessages(queries, row, first, last) };
  }

  // A window always reaches back to the reply that is being written, since later chunks go to it.
  const newest = Math.min(row.messages + 1 - (limit ?? row.messages), row.reply ?? Infinity);
  const first = from === undefined ? Math.max(1, newest) : ordinalOf(from, row);
  const settlements = (await queries.settlements(row, wanted)).map(({ body, usage }) => {
    const settlement = JSON.parse(body) as Settlement;
    return withUsage ? { ...settlement, usage: JSON.parse(usage) as Usage } : settlement;
  });
  const fields = {
    ...identity,
    offset: formatOffset(row.head),
    incarnation: row.uid,
    settlements,
    ...((limit ?? from) !== undefined && { before: cursorAt(first, row) }),
  };
  return { fields, pages: readMessages(queries, row, first, row.messages) };
}

export async function readWholeHistory(queries: ConversationQueries, row: ConversationRow): Promise<History> {
  const { fields, pages } = await openHistory(queries, row, {});
  return { ...fields, messages: (await Array.fromAsync(pages)).flat() } as History;
}

export async function readReplyTail(queries: ConversationQueries, row: ConversationRow): Promise<ReplyTail> {
  const tail: ReplyTail = { parts: [] };
  let after = row.reply === null ? row.head : row.reply_after;
  while (after < row.head) {
    const batches = await queries.log(row.uid, after, row.head);
    for (const chunk of batches.flatMap(({ chunks }) => JSON.parse(`[${chunks}]`) as Chunk[])) {
      if (chunk.type === 'message-started') tail.start ??= startReply(chunk);
      applyToReply(tail, chunk);
    }
    // Empty if the conversation has just been deleted.
    after = batches.at(-1)?.seq ?? row.head;
  }
  return tail;
}

async function* readMessages(
  queries: ConversationQueries,
  row: ConversationRow,
  from: number,
  last: number,
): AsyncGenerator<Message[]> {
  for (let first = from; first <= last;) {
    const messages: Message[] = [];
    const add = (ordinal: number, piece: Message): void => {
      const earlier = messages[ordinal - first];
      if (!earlier) return void (messages[ordinal - first] = piece);
      for (const part of piece.parts) addPart(earlier.parts, part);
      earlier.metadata = piece.metadata ?? earlier.metadata;
    };
    const rows = await queries.messages(row, first, last);
    for (const { ordinal, body } of rows) add(ordinal, JSON.parse(body) as Message);
    // The reply that is being written may have no row yet, and so can come just after the page.
    if (row.reply !== null && row.reply >= first && row.reply <= Math.min(last, first + messages.length)) {
      const { start, ...rest } = await readReplyTail(queries, row);
      if (start ?? messages[row.reply - first]) add(row.reply, { ...start!, ...rest });
    }
    if (messages.length === 0) throw conversationNotFound();
    first += messages.length;
    yield messages;
  }
}

const cursorAt = (ordinal: number, row: ConversationRow): string | null =>
  ordinal > 1 ? `${row.uid}.${ordinal}` : null;

function ordinalOf(cursor: string, row: ConversationRow): number {
  const [, uid, ordinal] = /^(conv_\w+)\.([1-9]\d*)$/.exec(cursor) ?? [];
  if (!uid) throw new BulkheadError('invalid_request', 'A cursor must be the `before` of an earlier reply.');
  if (uid !== row.uid || Number(ordinal) > row.messages) {
    throw new BulkheadError('history_cursor_not_found', 'The cursor names no message of this conversation.', {
      details: 'Read the newest messages again.',
      meta: { cursor },
    });
  }
  return Number(ordinal);
}
