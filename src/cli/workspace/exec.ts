import { toError } from '../../client/client.ts';
import { BulkheadError, readEvents, type Client } from '../../client/index.ts';
import { OutputTail } from '../../connectors/output-tail.ts';
import { MAX_BUFFERED_BYTES, type ExecEnd, type OutputPiece } from '../../protocol/commands.ts';
import type { ErrorBody } from '../../protocol/errors.ts';
import { parseDuration } from '../duration.ts';
import { readText } from '../message.ts';
import { EXIT_CODES, printJson, warn, write } from '../output.ts';
import { cutOff, type CommonOptions } from '../perform.ts';
import { parseVariables, type VariableOptions } from './settings.ts';

export interface ExecOptions extends CommonOptions, VariableOptions {
  id: string;
  words: string[];
  stdin?: boolean;
  cwd?: string;
  timeout: string;
}

/** Every word is quoted, so that the shell takes none for a keyword or an assignment either. */
function commandOf(words: string[]): string {
  // Without `--`, the `-i` of `exec ID grep -i x` has been taken for ours.
  if (process.argv.slice(-words.length).some((word, at) => word !== words[at])) {
    throw new BulkheadError('invalid_request', 'Put -- before the command, and the options of exec before that.');
  }
  return words.map((word) => `'${word.split("'").join(`'"'"'`)}'`).join(' ');
}

async function run(client: Client, options: ExecOptions, show: (piece: OutputPiece) => unknown): Promise<ExecEnd> {
  const body = {
    command: commandOf(options.words),
    cwd: options.cwd,
    env: parseVariables(options),
    timeoutMs: parseDuration(options.timeout, '--timeout'),
    stdin: options.stdin ? await readText('-') : undefined,
    stream: true,
  };
  const response = await client.open('exec', { params: { workspace: options.id }, body });
  for await (const { event, data } of readEvents(response)) {
    if (event === 'output') await show(data as OutputPiece);
    if (event === 'error') throw toError((data as { error: ErrorBody }).error);
    if (event === 'exit') return data as ExecEnd;
  }
  throw cutOff();
}

/** Streams too, since fetch gives up on a reply that takes minutes to begin. */
async function runForJson(client: Client, options: ExecOptions): Promise<ExecEnd> {
  const tails = { stdout: new OutputTail(MAX_BUFFERED_BYTES), stderr: new OutputTail(MAX_BUFFERED_BYTES) };
  const end = await run(client, options, ({ stream, text }) => tails[stream].push(stream, Buffer.from(text)));
  const [stdout, stderr] = [tails.stdout.read(), tails.stderr.read()];
  const truncated = end.truncated || stdout.truncated || stderr.truncated;
  await printJson({ ...end, truncated, stdout: stdout.text, stderr: stderr.text });
  return end;
}

async function runLive(client: Client, options: ExecOptions): Promise<ExecEnd> {
  let mayBeBinary = false;
  const end = await run(client, options, ({ stream, text }) => {
    mayBeBinary ||= stream === 'stdout' && text.includes('\uFFFD');
    return write(process[stream], text);
  });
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
  const { exitCode, timedOut, rolledBack } = await (options.json ? runForJson : runLive)(client, options);
  process.exitCode = timedOut ? EXIT_CODES.timedOut : (exitCode ?? EXIT_CODES.execFailed);
  if (timedOut) warn(`The command was stopped after ${options.timeout}.`);
  else if (exitCode === null) warn('The command was stopped, or its shell crashed.');
  if (rolledBack) warn('None of its changes to files were kept.');
}
