// Code is loaded and compiled as it is used, which a child can do before anyone waits for it.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { EMPTY_HASH } from '../../store/trees/format.ts';
import { WORKSPACE } from '../layout.ts';
import { Job } from './jobs.ts';

const SEARCHES = 150;
/** A child that was started for a job has it by then. */
const SPARE_AFTER_MS = 50;

/** Returns the tree that the command made. */
async function runCommand(command: string): Promise<string> {
  let made = EMPTY_HASH;
  const job = { root: made, command, cwd: WORKSPACE, env: {}, stdin: undefined, timeoutMs: 60_000 };
  await new Job({ kind: 'exec', ...job }, (message) => message.kind === 'ended' && (made = message.tree)).run();
  return made;
}

export const rehearseShell = () => runCommand('mkdir -p a; echo "$(pwd)" > a/b && cat a/* | grep -c / | head -1; ls a');

/** Takes longer, so it stops once the child `isWanted`. */
export async function rehearseSearch(isWanted: () => boolean): Promise<void> {
  await sleep(SPARE_AFTER_MS);
  if (isWanted()) return;
  const root = await runCommand('mkdir a b; seq 10000 12000 | split -l 20 - a/; echo text > b/c.md');
  for (let round = 0; round < SEARCHES && !isWanted(); round++) {
    const asked = round % 2 ? { pattern: `1${round}[0-9]+$|^text` } : { pattern: `10${round}`, include: 'a?' };
    const query = { path: '', literal: false, ignoreCase: false, context: 0, limit: 100, maxLineLength: 500, ...asked };
    await new Job({ kind: 'grep', root, query }, () => {}).run();
    await setImmediate();
  }
}
