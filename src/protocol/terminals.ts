import { z } from 'zod';
import { CommandState, MAX_COMMAND_MS, NewCommand } from './commands.ts';
import { Id, queryNumber, Time } from './common.ts';
import { MINUTE_MS } from './durations.ts';
import type { ErrorBody } from './errors.ts';

/** The largest frame that a terminal's socket takes. */
export const MAX_TERMINAL_FRAME_BYTES = 64 * 1024;

const cells = z.int().min(1).max(1000);
const lifetime = z.int().min(1000).max(MAX_COMMAND_MS);

export const NewTerminal = z.strictObject({
  command: NewCommand.shape.command.max(30_000).optional().describe('Default: an interactive bash'),
  cwd: NewCommand.shape.cwd,
  env: NewCommand.shape.env,
  cols: cells.default(80),
  rows: cells.default(24),
  idleMs: lifetime.default(30 * MINUTE_MS).describe('It ends after this long with neither input nor output'),
  timeoutMs: lifetime.default(12 * 60 * MINUTE_MS).describe('It ends after this long in any case'),
});
export type NewTerminal = z.infer<typeof NewTerminal>;

export const TerminalState = z
  .enum([...CommandState.options, 'idle'])
  .describe('`failed`: it could not go on, and `error` says why');
export type TerminalState = z.infer<typeof TerminalState>;

export const Terminal = z.object({
  id: Id,
  command: z.string().nullable(),
  state: TerminalState,
  exitCode: z.number().nullable(),
  error: z.string().nullable(),
  createdAt: Time,
  endedAt: Time.nullable(),
});
export type Terminal = z.infer<typeof Terminal>;

export const TerminalSize = z.object({ cols: cells, rows: cells });
export type TerminalSize = z.infer<typeof TerminalSize>;

/** Where a socket takes up from a broken one. */
export const TerminalPlace = z.object({
  offset: queryNumber(0).default(0).describe('How many bytes of output to leave out, after a broken connection'),
  typist: z
    .string()
    .regex(/^[\w-]{1,64}$/, 'must be up to 64 letters, digits, "_" and "-"')
    .optional()
    .describe('A random name for the keys of this client. With it, those that are sent again are typed only once'),
  typed: queryNumber(0)
    .optional()
    .describe("How many bytes of the typist's keys come before the first that this socket sends. Default: 0"),
});
export type TerminalPlace = z.infer<typeof TerminalPlace>;

/** A client's text frames. Its binary frames are keystrokes. */
export const TerminalClientFrame = z.strictObject({ type: z.literal('resize'), ...TerminalSize.shape });
export type TerminalClientFrame = z.infer<typeof TerminalClientFrame>;

/** The server's text frames. Its binary frames are output. */
export type TerminalServerFrame =
  /**
   * The output that follows starts at `offset` bytes. It comes first, and again after any that was left out. At least
   * `typed` bytes of the typist's keys have arrived.
   */
  | { type: 'position'; offset: number; typed: number }
  /** The last frame. Every process of the terminal is dead. */
  | { type: 'exit'; terminal: Terminal }
  /** The last frame. The terminal may still be running. */
  | { type: 'error'; error: ErrorBody };
