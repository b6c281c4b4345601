import { z } from 'zod';
import { JsonSchema } from './agents.ts';
import { Budget } from './budgets.ts';
import { IdempotencyKey } from './common.ts';
import { Labels, Owner } from './owners.ts';
import { WorkspaceSource } from './sandboxes.ts';

export const MAX_DELIVERY_BYTES = 32 * 1024 * 1024;
const MAX_TEXT_LENGTH = 4 * 1024 * 1024;
const MAX_ATTACHMENT_LENGTH = 14 * 1024 * 1024;
const MAX_DATA_LENGTH = 1024 * 1024;
const MAX_ATTRIBUTES = 100;

const file = {
  data: z.string().min(1).max(MAX_ATTACHMENT_LENGTH).pipe(z.base64()),
  filename: z.string().max(1024).optional(),
};

const Attachment = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('image'),
    mimeType: z
      .string()
      .toLowerCase()
      .pipe(z.enum(['image/png', 'image/jpeg', 'image/gif', 'image/webp'])),
    ...file,
  }),
  z.object({ type: z.literal('document'), mimeType: z.literal('application/pdf'), ...file }),
]);

const body = z.string().max(MAX_TEXT_LENGTH);

const UserMessage = z.object({ kind: z.literal('user'), body, attachments: z.array(Attachment).max(100).optional() });

export const Signal = z.object({
  kind: z.literal('signal'),
  type: z.string().min(1).max(256),
  body,
  attributes: z
    .record(z.string().max(256), z.string().max(16_384))
    .refine((attributes) => Object.keys(attributes).length <= MAX_ATTRIBUTES, `can be at most ${MAX_ATTRIBUTES}`)
    .optional(),
  tagName: z
    .string()
    .max(256)
    .regex(/^[A-Za-z_][\w.-]*$/, 'must be an XML tag name')
    .optional(),
});
export type Signal = z.infer<typeof Signal>;

export type DeliveredMessage = z.infer<typeof UserMessage> | Signal;

const common = {
  resultSchema: JsonSchema.optional().describe(
    'A JSON Schema. The submission then completes only with a `result` that fits it',
  ),
  initialData: z
    .unknown()
    .refine((data) => JSON.stringify(data ?? null).length <= MAX_DATA_LENGTH, 'can be at most 1 MB of JSON')
    .optional()
    .describe('Kept if this message creates the conversation'),
  sandbox: WorkspaceSource.optional().describe("If this message creates the conversation: in place of the agent's"),
  owner: Owner.optional().describe('Of a new conversation. One that exists must already have this owner'),
  labels: Labels.optional().describe('Kept if this message creates the conversation'),
  budget: Budget.optional().describe(
    "For this message alone. It can only lower the agent's and the conversation's caps",
  ),
  uid: z.string().nullish().describe('A string: only to that incarnation. Null: only if the conversation is new'),
  idempotencyKey: IdempotencyKey.optional(),
};

export const Delivery = z
  .discriminatedUnion('kind', [UserMessage.extend(common), Signal.extend(common)])
  .refine(
    ({ uid, initialData, sandbox }) => typeof uid !== 'string' || (initialData === undefined && !sandbox),
    'initialData and sandbox are for a new conversation, so they cannot go with a uid',
  );
export type Delivery = z.infer<typeof Delivery>;

export const Receipt = z.object({
  streamUrl: z.string(),
  offset: z.string().describe('Updates after this offset hold everything that the message causes'),
  submissionId: z.string(),
  uid: z.string(),
  deduplicated: z.literal(true).optional(),
});
export type Receipt = z.infer<typeof Receipt>;
