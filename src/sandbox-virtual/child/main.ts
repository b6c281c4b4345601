// The entry of a child process, and the only way by which just-bash is loaded.
import { getPriority, setPriority } from 'node:os';
import { connectToParent } from '../../platform/child-pool-channel.ts';
import type { FromChild, Numbered, ToChild } from '../jobs/messages.ts';
import { Job } from './jobs.ts';
import { rehearseSearch, rehearseShell } from './rehearsal.ts';

/** How much less the scheduler favours a child than the server. */
const NICENESS = 5;
const LOWEST_PRIORITY = 19;

await rehearseShell();
setPriority(Math.min(getPriority() + NICENESS, LOWEST_PRIORITY));

const jobs = new Map<number, Job>();
let isWanted = false;

const send = connectToParent<Numbered<ToChild>, Numbered<FromChild>>(([number, message]) => {
  if (message.kind === 'blobs') return jobs.get(number)?.files.receive(message.blobs);
  if (message.kind === 'answer') return jobs.get(number)?.network.receive(message);
  if (message.kind === 'stop') return jobs.get(number)?.stop();
  isWanted = true;
  const job = new Job(message, (reply) => jobs.has(number) && send([number, reply]));
  jobs.set(number, job);
  void job.run().finally(() => jobs.delete(number));
});

await rehearseSearch(() => isWanted);
