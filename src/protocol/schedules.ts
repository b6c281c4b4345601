import { z } from 'zod';
import { JsonSchema } from './agents.ts';
import { Budget } from './budgets.ts';
import { Id, Label, LAST_TIME, Name, Time } from './common.ts';
import type { ErrorBody } from './errors.ts';
import { Outcome } from './messages.ts';
import { Labels, Owner } from './owners.ts';
import { WorkspaceSource } from './sandboxes.ts';

const fields = {
  cron: z.string().trim().max(256).optional().describe('Five fields, such as `30 9 * * MON-FRI`, or such as `@daily`'),
  timeZone: z.string().trim().max(64).default('UTC').describe('Of `cron`, such as Europe/Paris'),
  at: z.int().min(0).max(LAST_TIME).optional().describe('A single time, in milliseconds since 1970'),
  missed: z
    .enum(['latest', 'skip'])
    .default('latest')
    .describe('After an outage the latest due time is sent, however late. `skip` drops one that is 5 minutes late'),
  overlap: z
    .enum(['skip', 'allow'])
    .default('skip')
    .describe('What happens at a due time while the last message is still under way'),

  agent: Name.optional(),
  message: z.string().min(1).optional(),
  conversation: Label.optional().describe('The id of the conversation to continue. Default: a new one each time'),
  initialData: z.unknown().optional().describe('For a new conversation'),
  sandbox: WorkspaceSource.optional().describe("For a new conversation: in place of the agent's"),
  resultSchema: JsonSchema.optional(),

  workflow: Name.optional().describe('In place of `agent` and `message`'),
  input: z.unknown().optional().describe("The workflow's"),

  owner: Owner.optional(),
  labels: Labels.optional().describe('For each new conversation, which also gets `schedule=NAME`'),
  budget: Budget.optional().describe('For each message'),
};

const ONLY_FOR_AGENTS = ['message', 'conversation', 'initialData', 'sandbox', 'resultSchema'] as const;

export const ScheduleDefinition = z
  .strictObject({ ...fields, paused: z.boolean().optional().describe('Default: as it was') })
  .refine(({ cron, at }) => (cron === undefined) !== (at === undefined), 'give either cron or at')
  .refine(({ agent, workflow }) => !agent !== !workflow, 'give either agent or workflow')
  .refine(({ agent, message, input }) => !agent || (message && input === undefined), 'an agent takes a message')
  .refine(
    (given) => !given.workflow || ONLY_FOR_AGENTS.every((field) => given[field] === undefined),
    `a workflow takes input, and none of ${ONLY_FOR_AGENTS.join(', ')}`,
  );
export type ScheduleDefinition = z.infer<typeof ScheduleDefinition>;

/** One due time, or one request to run now, and what came of it. */
export const Firing = z.object({
  id: Id,
  dueAt: Time,
  manual: z.boolean().describe('Whether somebody asked to run it now'),
  state: z
    .enum(['pending', 'running', ...Outcome.options, 'skipped', 'missed', 'refused', 'deleted'])
    .describe(
      '`skipped`: it overlapped. `refused`: the message was not accepted. `deleted`: it was sent, and its conversation is gone',
    ),
  sentAt: Time.optional(),
  agent: z.string().optional().describe('For a workflow, `workflow:NAME`'),
  conversationId: Label.optional().describe("For a workflow, the run's id"),
  submissionId: z.string().optional(),
  error: z.custom<ErrorBody>().optional().describe('Only for a token with conversations:read'),
});
export type Firing = z.infer<typeof Firing>;

export const Schedule = z.object({
  name: Name,
  ...fields,
  state: z.enum(['active', 'paused', 'finished']).describe('`finished`: it has no due time left'),
  nextAt: Time.nullable(),
  createdAt: Time,
  updatedAt: Time,
});
export type Schedule = z.infer<typeof Schedule>;

export const ScheduleWithTimes = Schedule.extend({ nextTimes: z.array(Time).describe('The next five due times') });
export type ScheduleWithTimes = z.infer<typeof ScheduleWithTimes>;
