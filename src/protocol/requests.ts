import { z } from 'zod';
import { Id, Label, Time } from './common.ts';
import { Owner } from './owners.ts';

export const RequestKind = z.enum(['approval', 'tool']).describe('`tool`: a call that the client has to answer');
export type RequestKind = z.infer<typeof RequestKind>;

/** What a run is waiting for. */
export const Request = z.object({
  id: Id,
  kind: RequestKind,
  agent: z.string().describe('For a workflow, `workflow:NAME`'),
  conversationId: Label.describe("For a workflow, the run's id"),
  owner: Owner.optional().describe("Its conversation's"),
  submissionId: z.string(),
  toolCallId: z.string(),
  tool: z.string(),
  input: z.unknown(),
  createdAt: Time,
  expiresAt: Time,
});
export type Request = z.infer<typeof Request>;

export const Approval = z.strictObject({
  approved: z.boolean(),
  reason: z.string().max(4096).optional().describe('For the model, if the call is denied'),
});

export const ToolAnswer = z
  .strictObject({ output: z.unknown().optional(), error: z.string().min(1).max(65_536).optional() })
  .refine(({ output, error }) => (output === undefined) !== (error === undefined), 'give either output or error');

export type Answer = Partial<z.infer<typeof Approval> & z.infer<typeof ToolAnswer>>;
