import { z } from 'zod';
import { Budget } from './budgets.ts';
import { IdempotencyKey, Name, Time } from './common.ts';
import type { ErrorBody } from './errors.ts';
import { Outcome } from './messages.ts';
import { Labels, Owner } from './owners.ts';
import { Usage } from './usage.ts';

/** A run is a conversation with one submission, under an agent name that no agent can have. */
export const WORKFLOW_PREFIX = 'workflow:';

export const RunId = z.string().regex(/^[\w.-]{1,128}$/, 'must be an id that a reply gave');

export const NewRun = z.strictObject({
  input: z.unknown().optional(),
  budget: Budget.optional().describe("It can only lower the workflow's own caps"),
  owner: Owner.optional(),
  labels: Labels.optional(),
  idempotencyKey: IdempotencyKey.optional().describe('A repeat with this key returns the first run'),
});
export type NewRun = z.infer<typeof NewRun>;

export const Run = z.object({
  id: RunId,
  workflow: Name,
  owner: Owner.nullable(),
  labels: Labels,
  state: z.enum(['running', 'waiting', ...Outcome.options]),
  result: z.unknown().optional(),
  error: z.custom<ErrorBody>().optional(),
  usage: Usage.describe('Once it has settled'),
  workspaceId: z.string().nullable(),
  createdAt: Time,
  updatedAt: Time,
});
export type Run = z.infer<typeof Run>;
