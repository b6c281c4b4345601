import { z } from 'zod';
import { Budget } from './budgets.ts';
import { Label, Name, Time } from './common.ts';
import type { ErrorBody } from './errors.ts';
import { Labels, Owner } from './owners.ts';
import { Usage } from './usage.ts';

const StreamedPart = z.object({
  type: z.enum(['text', 'reasoning']),
  text: z.string(),
  state: z.enum(['streaming', 'done']),
});

const FilePart = z.object({
  type: z.literal('file'),
  mediaType: z.string(),
  id: z.string(),
  size: z.number(),
  filename: z.string().optional(),
});

const ToolPart = z.object({
  type: z.literal('dynamic-tool'),
  toolName: z.string(),
  toolCallId: z.string(),
  state: z.enum(['input-available', 'output-available', 'output-error']),
  input: z.unknown(),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
  durationMs: z.number().optional(),
});

const DataPart = z.object({ type: z.templateLiteral(['data-', z.string()]), data: z.unknown() });

export const Part = z.union([StreamedPart, FilePart, ToolPart, DataPart]);
export type Part = z.infer<typeof Part>;

export const Message = z.object({
  id: z.string(),
  role: z.enum(['user', 'assistant', 'system']),
  purpose: z.enum(['user', 'assistant', 'dispatch', 'advisory']),
  display: z.enum(['visible', 'hidden', 'diagnostic']),
  submissionId: z.string(),
  signal: z
    .object({ tagName: z.string().optional(), attributes: z.record(z.string(), z.string()).optional() })
    .optional(),
  settlement: z.object({ outcome: z.enum(['failed', 'aborted']) }).optional(),
  timestamp: z.string(),
  parts: z.array(Part),
  metadata: z.record(z.string(), z.unknown()).optional(),
});
export type Message = z.infer<typeof Message>;

export const Outcome = z.enum(['completed', 'failed', 'aborted']);
export type Outcome = z.infer<typeof Outcome>;

export const Settlement = z.object({
  submissionId: z.string(),
  outcome: Outcome,
  error: z.custom<ErrorBody>().optional(),
  result: z.unknown().optional().describe('Of a message with a `resultSchema`, or of a workflow'),
  truncated: z.literal(true).optional().describe("The answer was cut off by the model's output limit"),
  timestamp: z.string(),
  usage: Usage.optional().describe('In a history, only with `extras=1`'),
});
export type Settlement = z.infer<typeof Settlement>;

export const HistoryPage = z.object({
  v: z.literal(1),
  conversationId: z.string(),
  messages: z.array(Message),
  before: z.string().nullish().describe('On a bounded read: the cursor for older messages, or null at the start'),
});
export type HistoryPage = z.infer<typeof HistoryPage>;

export const History = HistoryPage.extend({
  offset: z.string(),
  incarnation: z.string().optional(),
  settlements: z.array(Settlement),
});
export type History = z.infer<typeof History>;

export const Conversation = z.object({
  agent: Name,
  id: Label,
  uid: z.string(),
  owner: Owner.nullable(),
  labels: Labels,
  pendingSubmissions: z.number().describe('Accepted and not yet settled'),
  waiting: z.boolean().describe('For the answer to a request'),
  messageCount: z.number(),
  workspaceId: z.string().nullable().describe('Null until a tool is first used'),
  usage: Usage.describe('Of the settled submissions'),
  turns: z.number().describe('Their model calls'),
  budget: Budget.describe("Its own caps, besides the agent's"),
  createdAt: Time,
  updatedAt: Time,
});
export type Conversation = z.infer<typeof Conversation>;

export const ConversationFork = z.strictObject({
  id: Label.describe("The new conversation's id"),
  messageId: Label.optional().describe('Keep everything up to the end of its submission. Default: the last to settle'),
});
export type ConversationFork = z.infer<typeof ConversationFork>;

export const ForkedConversation = Conversation.extend({
  files: z
    .enum(['then', 'now'])
    .describe('`now`: the provider keeps no earlier files, so the fork has the current ones'),
});
export type ForkedConversation = z.infer<typeof ForkedConversation>;
