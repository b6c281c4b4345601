import { z } from 'zod';
import { Id, Label, Name } from './common.ts';
import { Owner } from './owners.ts';

export const narrowingFields = {
  owner: Owner.optional().describe('Only what has this owner'),
  agent: Name.optional().describe('Only the conversations of this agent, or the runs of this workflow'),
  conversation: Label.optional().describe('With `agent`: only this conversation, or this run'),
  workspace: Id.optional().describe('Only this workspace'),
};

/** What a delegated token is held to. Every field that is set has to fit. */
export const Narrowing = z.object(narrowingFields);
export type Narrowing = z.infer<typeof Narrowing>;

/** Who is acting. It holds nothing with which to act. */
export const Actor = z.object({
  tokenId: z.string(),
  admin: z.literal(true).optional(),
  parentId: z.string().optional().describe('Of a delegated token: the token that made it'),
  keyId: Id.optional().describe('The API key that the token, or its parent, was exchanged for'),
  issuer: Name.optional().describe('The outside issuer of the token, or of its parent'),
  subject: z.string().optional().describe('Whom that issuer named'),
  narrowing: Narrowing.optional(),
});
export type Actor = z.infer<typeof Actor>;
