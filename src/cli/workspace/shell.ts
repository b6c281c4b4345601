import { spawnSync } from 'node:child_process';
import { BulkheadError, isErrorOf, type Client, type Terminal, type TerminalConnection } from '../../client/index.ts';
import { parseDuration } from '../duration.ts';
import { EXIT_CODES, note, printJson, warn } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { withProgress } from '../progress.ts';
import { interruption } from '../terminal.ts';
import { EscapeKeys } from './escape-keys.ts';
import { commandOf } from './exec.ts';
import { parseVariables, type VariableOptions } from './variables.ts';

const MAX_CELLS = 1000;
/** Undoes what a program that was cut off may have left on: its own screen, mouse reports, key modes, colours. */
const RESET = '\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b[?25h\x1b[0m\r\n';

const WHY: Partial<Record<Terminal['state'], string>> = {
  idle: 'The terminal was idle for too long, and has ended.',
  timeout: 'The terminal has reached its timeout.',
  killed: 'The terminal was ended from outside.',
};

export interface ShellOptions extends CommonOptions, VariableOptions {
  id: string;
  words: string[];
  attach?: string;
  cwd?: string;
  idle?: string;
  timeout?: string;
}

/** A terminal that has no size says 0. */
const size = () => ({
  cols: Math.min(process.stdout.columns || 80, MAX_CELLS),
  rows: Math.min(process.stdout.rows || 24, MAX_CELLS),
});

async function create(client: Client, options: ShellOptions): Promise<string> {
  const { id, words, cwd, idle, timeout } = options;
  const body = {
    ...size(),
    command: words.length > 0 ? commandOf(words, 'shell') : undefined,
    cwd,
    env: parseVariables(options),
    idleMs: parseDuration(idle, '--idle'),
    timeoutMs: parseDuration(timeout, '--timeout'),
  };
  const creating = client.call('createTerminal', { params: { workspace: id }, body });
  return (await withProgress('Starting a terminal', creating)).id;
}

/** Gives this process's terminal over to the connection until that ends. */
async function converse(connection: TerminalConnection): Promise<Terminal | undefined> {
  const { stdin, stdout } = process;
  const escapes = new EscapeKeys();
  const resize = (): void => connection.resize(size());
  interruption().addEventListener('abort', () => connection.detach());
  stdin.setRawMode(true).on('data', (typed: Buffer) => {
    const { keys, leaves } = escapes.read(typed);
    connection.write(keys);
    if (leaves) connection.detach();
  });
  // Node's raw mode still adds a carriage return to each line feed, which garbles programs that draw a screen.
  spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  stdout.on('resize', resize);
  resize();
  let terminal: Terminal | undefined;
  try {
    return (terminal = await connection.ended);
  } finally {
    if (terminal?.state !== 'exited') stdout.write(RESET);
    stdin.setRawMode(false).pause();
  }
}

export async function shell(client: Client, options: ShellOptions): Promise<void> {
  const { id, attach, words } = options;
  if (!process.stdin.isTTY || !process.stdout.isTTY) {
    throw new BulkheadError('invalid_request', 'A shell needs a terminal for its input and output.', {
      details: 'In a script or a pipe, use `bulkhead workspace exec`.',
    });
  }
  if (attach && words.length > 0) throw new BulkheadError('invalid_request', '--attach takes no command.');
  const connection = client.workspace(id).attachTerminal(attach ?? (await create(client, options)), {
    // Not made inert, since to act on it is what a terminal is for.
    onOutput: (bytes) => void process.stdout.write(bytes),
  });
  const wayBack = `bulkhead workspace shell ${id} --attach ${connection.id}`;
  const terminal = await converse(connection).catch((error: unknown) => {
    if (isErrorOf(error, 'runtime_unavailable')) note(`The terminal may still be running. To return: ${wayBack}`);
    throw error;
  });
  if (!terminal) return note(`The terminal goes on running. To return: ${wayBack}`);
  if (options.json) await printJson(terminal);
  const { state, exitCode, error } = terminal;
  process.exitCode =
    exitCode ?? (state === 'idle' || state === 'timeout' ? EXIT_CODES.timedOut : EXIT_CODES.execFailed);
  if (exitCode === null) warn(WHY[state] ?? `The terminal failed. ${error}`);
}
