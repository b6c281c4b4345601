import { z } from 'zod';
import { lastBytes, OutputTail } from '../../connectors/output-tail.ts';
import type { ExecResult } from '../../connectors/sandbox.ts';
import { toolInput } from './input.ts';
import { counted, MAX_BYTES, MAX_LINES, PAGE_LIMIT, withNote, withVisibleNuls } from './output.ts';
import { defineTool, type Tool } from './tool.ts';

const DEFAULT_TIMEOUT_SECONDS = 120;
const MAX_TIMEOUT_SECONDS = 3600;
/** The sandbox enforces the command's timeout. The loop's own must also cover waking it and stopping the command. */
const LOOP_MARGIN_MS = 120_000;

const input = toolInput({
  command: z.string().min(1),
  timeout: z.number().positive().max(MAX_TIMEOUT_SECONDS).default(DEFAULT_TIMEOUT_SECONDS).describe('In seconds'),
});

export function bashTool(shellNotes: string | undefined): Tool<z.output<typeof input>> {
  const description =
    `Run a bash command. Returns the last ${PAGE_LIMIT} of stdout and stderr, and the exit code unless it is 0. ` +
    'Each call starts a new shell in the workspace, with no input, and returns when that shell exits.';
  return defineTool({
    name: 'bash',
    description: shellNotes ? `${description} ${shellNotes}` : description,
    input,
    readOnly: false,
    runsCommand: () => true,
    timeoutMs: ({ timeout }) => Math.ceil(timeout * 1000) + LOOP_MARGIN_MS,
    async run({ command, timeout }, context) {
      const sandbox = await context.sandbox();
      const tail = new OutputTail(MAX_BYTES);
      const result = await sandbox.exec({
        id: context.execId,
        command,
        timeoutMs: Math.ceil(timeout * 1000),
        signal: context.signal,
        onOutput: (stream, bytes) => tail.push(stream, bytes),
        beforeEffect: () => context.begin(),
      });
      const output = shownOutput(tail);
      const notes = [endNote(result, timeout), result.rolledBack && 'None of its changes to files were kept.'];
      const note = notes.filter(Boolean).join(' ');
      return note ? withNote(output, note) : output || '[No output.]';
    },
  });
}

function shownOutput(tail: OutputTail): string {
  const { text, truncated } = tail.read();
  const visible = withVisibleNuls(text);
  const shown = lastLines(lastBytes(visible, MAX_BYTES));
  if (!truncated && shown.length === visible.length) return shown;
  return `[Output truncated to its last ${PAGE_LIMIT}. To see it all, redirect it to a file and read that.]\n${shown}`;
}

function lastLines(text: string): string {
  const lines = text.split('\n');
  return lines.slice(text.endsWith('\n') ? -MAX_LINES - 1 : -MAX_LINES).join('\n');
}

function endNote({ end, exitCode }: ExecResult, timeout: number): string | undefined {
  switch (end) {
    case 'exited':
      return exitCode === 0 ? undefined : `Exit code ${exitCode}.`;
    case 'timeout':
      return `The command timed out after ${counted(timeout, 'second')} and was stopped. If it needs longer, raise timeout.`;
    case 'aborted':
      return 'The command was aborted.';
    case 'crashed':
      return 'The shell crashed, perhaps out of memory. Try it with less data at a time.';
  }
}
