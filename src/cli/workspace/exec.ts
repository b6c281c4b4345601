import { BulkheadError, type Client, type ExecEvent } from '../../client/index.ts';
import type { ExecEnd } from '../../protocol/commands.ts';
import { parseDuration } from '../duration.ts';
import { readText } from '../message.ts';
import { EXIT_CODES, printJson, warn, write } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { parseVariables, type VariableOptions } from './variables.ts';

export interface ExecOptions extends CommonOptions, VariableOptions {
  id: string;
  words: string[];
  stdin?: boolean;
  cwd?: string;
  timeout: string;
}

/** Every word is quoted, so that the shell takes none for a keyword or an assignment either. */
export function commandOf(words: string[], verb = 'exec'): string {
  // Without `--`, the `-i` of `exec ID grep -i x` has been taken for ours.
  if (process.argv.slice(-words.length).some((word, at) => word !== words[at])) {
    throw new BulkheadError('invalid_request', `Put -- before the command, and the options of ${verb} before that.`);
  }
  return words.map((word) => `'${word.split("'").join(`'"'"'`)}'`).join(' ');
}

async function runLive(events: AsyncIterable<ExecEvent>): Promise<ExecEnd> {
  let mayBeBinary = false;
  let end!: ExecEnd;
  for await (const event of events) {
    if (event.type === 'exit') end = event;
    else {
      mayBeBinary ||= event.stream === 'stdout' && event.text.includes('\uFFFD');
      await write(process[event.stream], event.text);
    }
  }
  const advice = 'Send it to a file in the workspace, and fetch that with cp.';
  if (mayBeBinary && !process.stdout.isTTY)
    warn(`The output has U+FFFD in place of any bytes that are not UTF-8. ${advice}`);
  if (!end.truncated) return end;
  throw new BulkheadError('too_large', 'Output came faster than it was read, and some is missing.', {
    details: advice,
  });
}

/** Ctrl-C needs no handler: it ends this process, and the server stops a command whose caller has left. */
export async function exec(client: Client, options: ExecOptions): Promise<void> {
  const workspace = client.workspace(options.id);
  const command = commandOf(options.words);
  const settings = {
    cwd: options.cwd,
    env: parseVariables(options),
    timeoutMs: parseDuration(options.timeout, '--timeout'),
    stdin: options.stdin ? await readText('-') : undefined,
  };
  const end = await (options.json ? workspace.exec(command, settings) : runLive(workspace.stream(command, settings)));
  if (options.json) await printJson(end);
  const { exitCode, timedOut, rolledBack } = end;
  process.exitCode = timedOut ? EXIT_CODES.timedOut : (exitCode ?? EXIT_CODES.execFailed);
  if (timedOut) warn(`The command was stopped after ${options.timeout}.`);
  else if (exitCode === null) warn('The command was stopped, or its shell crashed.');
  if (rolledBack) warn('None of its changes to files were kept.');
}
