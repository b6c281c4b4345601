import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { BulkheadError } from '../protocol/errors.ts';

/** Text from a model or a command, with nothing left in it that a terminal would act on. */
export const inert = (text: string): string => stripVTControlCharacters(text).replaceAll(/[^\P{Cc}\n\t]/gu, '');

export const quoted = (word: string): string =>
  /^[\w./:@=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** How to run this installation from a shell, whether or not it is on the PATH. */
export const OWN_COMMAND = `node ${quoted(fileURLToPath(new URL('../../bin/bulkhead.js', import.meta.url)))}`;

export function describeFailure(error: unknown): string {
  if (error instanceof BulkheadError) return inert(`${error.message} ${error.details}`.trim());
  // The system's and SQLite's own errors name their cause. Anything else is a fault of ours.
  const { code, message, stack } = error as NodeJS.ErrnoException;
  return code ? message : (stack ?? String(error));
}

/** Fires at the first Ctrl-C or request to end. A second one ends the process as it normally would. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(name, function onSignal() {
      controller.abort();
      // npx passes on a Ctrl-C that the terminal has also sent, so a second one counts only after a moment.
      setTimeout(() => process.off(name, onSignal), 500).unref();
    });
  }
  return controller.signal;
}

/** Ends the process once its output is written, if a timer or a connection still keeps it alive by then. */
export function exitSoon(): void {
  process.stdout.write('', () => setTimeout(() => process.exit(), 200).unref());
}
