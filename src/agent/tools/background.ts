import { z } from 'zod';
import { MAX_COMMAND_MS, NewCommand, type Command } from '../../protocol/commands.ts';
import { Id } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { toolInput } from './input.ts';
import { endOfLog, withNote } from './output.ts';
import { defineTool } from './tool.ts';

const DEFAULT_TIMEOUT_SECONDS = 3600;
const MAX_WAIT_SECONDS = 600;
const LOOP_MARGIN_MS = 120_000;

const input = toolInput({
  action: z.enum(['start', 'read', 'stop']),
  command: NewCommand.shape.command.optional().describe('To start'),
  timeout: z
    .number()
    .positive()
    .max(MAX_COMMAND_MS / 1000)
    .default(DEFAULT_TIMEOUT_SECONDS)
    .describe('To start: seconds until it is stopped'),
  id: Id.optional().describe('To read or stop'),
  wait: z.number().min(0).max(MAX_WAIT_SECONDS).default(0).describe('To read: seconds to wait for it to end'),
});

export const backgroundTool = defineTool({
  name: 'background',
  description:
    'Start a long bash command, such as a server, without waiting for it. Then read its new output, or stop it. ' +
    'In a simulated shell it works on a copy of the files, and its changes appear when it ends.',
  input,
  readOnly: false,
  likeBash: true,
  runsCommand: ({ action }) => action === 'start',
  timeoutMs: ({ wait }) => wait * 1000 + LOOP_MARGIN_MS,
  async run({ action, command, timeout, id, wait }, context) {
    if (action === 'start') {
      if (!command) throw new BulkheadError('invalid_request', 'To start, give the command.');
      const started = await (await context.background()).start(command, Math.ceil(timeout * 1000));
      return `Started with id ${started.id}.`;
    }
    if (!id) throw new BulkheadError('invalid_request', `To ${action}, give the id that start returned.`);
    const background = await context.background();
    if (action === 'stop') await background.stop(id, context.signal);
    const read = await background.read(id, wait * 1000, context.signal);
    return withNote(endOfLog(read), stateNote(read.command));
  },
});

function stateNote({ state, exitCode, error }: Command): string {
  const notes = {
    running: 'Still running.',
    exited: `Exit code ${exitCode}.`,
    timeout: 'It timed out and was stopped.',
    killed: 'It was stopped.',
    failed: 'It failed.',
  };
  return error ? `${notes[state]} ${error}` : notes[state];
}
