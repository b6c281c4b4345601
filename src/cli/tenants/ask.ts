import { once } from 'node:events';
import { createInterface } from 'node:readline/promises';

/** One line from the terminal. Ctrl-C and Ctrl-D reject with an `AbortError`. */
export async function ask(question: string, { hidden = false } = {}): Promise<string> {
  // Without an output it echoes nothing, and as a terminal it keeps the system from doing so.
  using lines = createInterface({ input: process.stdin, output: hidden ? undefined : process.stderr, terminal: true });
  const left = new AbortController();
  void once(lines, 'close').then(() => left.abort());
  if (!hidden) return await lines.question(question, { signal: left.signal });
  process.stderr.write(question);
  return await lines.question('', { signal: left.signal }).finally(() => process.stderr.write('\n'));
}
