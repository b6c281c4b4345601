import { z } from 'zod';
import { OFFSET_PATTERN, type Checkpoint, type Chunk } from '../chunks.ts';
import { Flag, Label, Name, pageOf, PageQuery, queryNumber } from '../common.ts';
import { Delivery, MAX_DELIVERY_BYTES, Receipt } from '../deliveries.ts';
import { Conversation, ConversationFork, ForkedConversation, History, HistoryPage } from '../messages.ts';
import { ownerFilters } from '../owners.ts';
import { defineRoute } from './route.ts';

const path = '/v1/agents/{name}/{id}';
const params = z.object({ name: Name, id: Label });
const reads = { path, params, access: 'conversations:read', status: 200 } as const;
const writes = { path, params, access: 'conversations:write' } as const;

const refused = (reason: string) => z.never(reason).optional();

const ReadQuery = z
  .object({
    view: z.enum(['history', 'updates']).default('history'),
    limit: queryNumber(1).optional().describe('History: only the newest messages'),
    from: z.string().optional().describe('History: from this cursor to the newest message'),
    before: z.string().optional().describe('History: the page before this cursor'),
    settlements: queryNumber(0)
      .optional()
      .describe('History: only the newest settlements. As many as `limit` cover its messages'),
    offset: z.string().regex(OFFSET_PATTERN, 'must be -1 or an offset that a reply gave').optional(),
    live: z.enum(['long-poll', 'sse']).optional(),
    extras: Flag.describe('1 adds usage, streamed tool input and model retries'),
    tail: refused('is not supported: read from an offset'),
  })
  .superRefine(({ view, limit, from, before, offset, live }, context) => {
    const rules: [broken: unknown, message: string][] = [
      [view === 'updates' && offset === undefined, 'view=updates needs an offset'],
      [view === 'updates' && before !== undefined, 'before is for view=history'],
      [view === 'history' && (offset ?? live), 'offset and live are for view=updates'],
      [view === 'history' && from !== undefined && (before ?? limit), 'from cannot go with before or limit'],
    ];
    for (const [broken, message] of rules) if (broken) context.addIssue(message);
  });

export const conversationRoutes = {
  sendMessage: defineRoute({
    ...writes,
    method: 'POST',
    summary: 'Send a message. The reply comes once it is on disk, before the agent runs',
    query: z.object({ wait: refused('is not supported: follow the updates from the offset in the reply') }),
    body: Delivery,
    maxBodyBytes: MAX_DELIVERY_BYTES,
    status: 202,
    reply: Receipt,
  }),
  readConversation: defineRoute({
    ...reads,
    method: 'GET',
    summary: 'Read the history, or the updates after an offset',
    query: ReadQuery,
    reply: z.union([History, HistoryPage, z.array(z.custom<Chunk | Checkpoint>())]),
    replyTypes: ['text/event-stream'],
  }),
  headConversation: defineRoute({ ...reads, method: 'HEAD', summary: 'Read the newest offset, as Stream-Next-Offset' }),
  abortConversation: defineRoute({
    ...writes,
    method: 'POST',
    path: `${path}/abort`,
    summary: 'Abort the running submission and those behind it',
    status: 200,
    reply: z.object({ aborted: z.boolean() }),
  }),
  forkConversation: defineRoute({
    ...writes,
    method: 'POST',
    path: `${path}/fork`,
    summary: 'Copy a conversation up to a message, with its own copy of the files',
    body: ConversationFork,
    status: 201,
    reply: ForkedConversation,
  }),
  getAttachment: defineRoute({
    ...reads,
    method: 'GET',
    path: `${path}/attachments/{attachment}`,
    summary: 'Download an attachment',
    params: params.extend({ attachment: Label }),
    replyTypes: ['image/*', 'application/pdf'],
  }),
  deleteConversation: defineRoute({
    ...writes,
    method: 'DELETE',
    summary: 'Stop a conversation, then delete it with the workspace that it created',
    audit: { action: 'conversation.delete' },
    status: 204,
  }),
  listConversations: defineRoute({
    method: 'GET',
    path: '/v1/conversations',
    summary: 'List conversations, newest first',
    access: 'conversations:read',
    query: PageQuery.extend({ agent: Name.optional(), ...ownerFilters }),
    status: 200,
    reply: pageOf(Conversation),
  }),
  getConversation: defineRoute({
    ...reads,
    method: 'GET',
    path: '/v1/conversations/{name}/{id}',
    summary: "Read a conversation's state, usage and workspace id",
    reply: Conversation,
  }),
};
