import { z } from 'zod';
import { Command, CommandLogs, Exec, ExecReply, MAX_COMMAND_BODY_BYTES, NewCommand } from '../commands.ts';
import { Id, pageOf, queryNumber, queryWaitMs } from '../common.ts';
import { defineRoute } from './route.ts';
import { readsWorkspace, WORKSPACE_PATH, workspaceParams, writesWorkspace } from './workspaces.ts';

const starts = { ...writesWorkspace, method: 'POST', maxBodyBytes: MAX_COMMAND_BODY_BYTES } as const;
const ONE = `${WORKSPACE_PATH}/commands/{command}`;
const params = workspaceParams.extend({ command: Id });
export const waitMs = queryWaitMs.default(0);
export const logsQuery = z.object({
  offset: queryNumber(0).default(0),
  waitMs: waitMs.describe('How long to wait for more'),
});

export const commandRoutes = {
  exec: defineRoute({
    ...starts,
    path: `${WORKSPACE_PATH}/exec`,
    summary: 'Run a command and wait for it. Disconnecting stops it',
    body: Exec,
    status: 200,
    reply: ExecReply,
    replyTypes: ['text/event-stream'],
  }),
  startCommand: defineRoute({
    ...starts,
    path: `${WORKSPACE_PATH}/commands`,
    summary: 'Start a command in the background',
    body: NewCommand,
    status: 202,
    reply: Command,
  }),
  listCommands: defineRoute({
    ...readsWorkspace,
    path: `${WORKSPACE_PATH}/commands`,
    summary: 'List background commands, newest first',
    reply: pageOf(Command),
  }),
  getCommand: defineRoute({
    ...readsWorkspace,
    path: ONE,
    params,
    summary: "Read a background command's state, or wait for its end",
    query: z.object({ waitMs: waitMs.describe('How long to wait for it to end') }),
    reply: Command,
  }),
  readCommandLogs: defineRoute({
    ...readsWorkspace,
    path: `${ONE}/logs`,
    params,
    summary: "Read a background command's output from an offset",
    query: logsQuery,
    reply: CommandLogs,
  }),
  killCommand: defineRoute({
    ...writesWorkspace,
    method: 'POST',
    path: `${ONE}/kill`,
    params,
    summary: 'Stop a background command and its descendants, and wait until they are dead',
    status: 200,
    reply: Command,
  }),
};
