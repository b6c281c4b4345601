// The entry of a child process, and the only way by which just-bash is loaded.
import { getPriority, setPriority } from 'node:os';
import { connectToParent } from '../../platform/child-pool-channel.ts';
import { EMPTY_HASH } from '../../store/trees/format.ts';
import type { FromChild, Numbered, ToChild } from '../jobs/messages.ts';
import { WORKSPACE } from '../layout.ts';
import { Job } from './jobs.ts';

/** How much less the scheduler favours a child than the server. */
const NICENESS = 5;
const LOWEST_PRIORITY = 19;

// Programs are loaded and compiled on first use, which a spare can do before anyone waits for it.
const REHEARSAL = 'mkdir -p a; echo "$(pwd)" > a/b && cat a/* | grep -c / | head -1; ls a';
const rehearsal = { command: REHEARSAL, cwd: WORKSPACE, env: {}, stdin: undefined, timeoutMs: 60_000 };
await new Job(() => {}).run({ kind: 'exec', root: EMPTY_HASH, ...rehearsal });
setPriority(Math.min(getPriority() + NICENESS, LOWEST_PRIORITY));

const jobs = new Map<number, Job>();

const send = connectToParent<Numbered<ToChild>, Numbered<FromChild>>(([number, message]) => {
  if (message.kind === 'blobs') return jobs.get(number)?.files.receive(message.blobs);
  if (message.kind === 'answer') return jobs.get(number)?.network.receive(message);
  if (message.kind === 'stop') return jobs.get(number)?.stop();
  const job = new Job((reply) => jobs.has(number) && send([number, reply]));
  jobs.set(number, job);
  void job.run(message).finally(() => jobs.delete(number));
});
