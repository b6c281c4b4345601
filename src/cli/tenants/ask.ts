import { once } from 'node:events';
import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadError } from '../../protocol/errors.ts';

const PASTE_MS = 100;

/** One line from the terminal. Ctrl-C and Ctrl-D reject with an `AbortError`. */
export async function ask(question: string, { hidden = false } = {}): Promise<string> {
  // Without an output it echoes nothing, and as a terminal it keeps the system from doing so.
  using lines = createInterface({ input: process.stdin, output: hidden ? undefined : process.stderr, terminal: true });
  const left = new AbortController();
  void once(lines, 'close').then(() => left.abort());
  let more = '';
  lines.on('line', (line) => (more += line));
  if (hidden) process.stderr.write(question);
  const answer = await lines.question(question, { signal: left.signal });
  if (hidden) process.stderr.write('\n');
  // The rest of a paste must neither be lost without a word nor reach the shell.
  await sleep(PASTE_MS);
  if (more || lines.line)
    throw new BulkheadError('invalid_request', 'That was more than one line. Use a file or a pipe.');
  return answer;
}
