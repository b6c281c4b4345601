import { z } from 'zod';
import { Id, textWithoutNul, Time } from './common.ts';
import { HOUR_MS } from './durations.ts';
import { Environment } from './sandboxes.ts';

export const MAX_COMMAND_MS = 24 * HOUR_MS;
export const MAX_COMMAND_BODY_BYTES = 16 * 1024 * 1024;
/** What a buffered command returns of each stream: its end. */
export const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;

const timeoutMs = z.int().min(1).max(MAX_COMMAND_MS);

const fields = {
  command: textWithoutNul(1024 * 1024).min(1),
  cwd: z.string().optional(),
  env: Environment.optional(),
  stdin: z.string().optional(),
};

export const Exec = z.strictObject({
  ...fields,
  timeoutMs: timeoutMs.default(120_000),
  stream: z.boolean().optional().describe('Reply with server-sent events, as `Accept: text/event-stream` also asks'),
});

export const NewCommand = z.strictObject({ ...fields, timeoutMs: timeoutMs.default(HOUR_MS) });
export type NewCommand = z.infer<typeof NewCommand>;

export const ExecEnd = z.object({
  exitCode: z.number().nullable().describe('Null if the command was stopped, or its shell crashed'),
  timedOut: z.boolean(),
  truncated: z.boolean().describe('Whether output was left out'),
  rolledBack: z.literal(true).optional().describe('The command had to be killed, and changed no files'),
});
export type ExecEnd = z.infer<typeof ExecEnd>;

export const ExecReply = ExecEnd.extend({ stdout: z.string(), stderr: z.string() });
export type ExecReply = z.infer<typeof ExecReply>;

export const CommandState = z
  .enum(['running', 'exited', 'timeout', 'killed', 'failed'])
  .describe('`failed`: it could not start or finish, and `error` says why');
export type CommandState = z.infer<typeof CommandState>;

export const Command = z.object({
  id: Id,
  command: z.string(),
  state: CommandState,
  exitCode: z.number().nullable(),
  error: z.string().nullable(),
  createdAt: Time,
  endedAt: Time.nullable(),
});
export type Command = z.infer<typeof Command>;

export const OutputPiece = z.object({ stream: z.enum(['stdout', 'stderr']), text: z.string() });
export type OutputPiece = z.infer<typeof OutputPiece>;

export const CommandLogs = z.object({
  output: z.array(OutputPiece),
  offset: z.number().describe('Where to read on from'),
  truncated: z.boolean().describe('Whether some output after the given offset is no longer kept'),
  done: z.boolean().describe('Whether the command has ended, and this is the last of its output'),
});
export type CommandLogs = z.infer<typeof CommandLogs>;
