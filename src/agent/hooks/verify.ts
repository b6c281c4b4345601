import { BulkheadError } from '../../protocol/errors.ts';
import { useAgentFinish } from './conversation.ts';
import { useInstruction } from './resources.ts';
import type { Agent, ExecOutput } from './types.ts';

/** Of each stream. */
const KEPT_LENGTH = 12_000;
const SHOWN_LENGTH = 600;

export interface Verification {
  command: string;
  /** How often a failure goes back to the agent. */
  retries: number;
  timeoutMs: number;
}

const tail = (text: string, length: number): string =>
  (text.length > length ? `[…] ${text.slice(-length)}` : text).trim().toWellFormed();

const outputOf = ({ stdout, stderr }: ExecOutput, length: number): string =>
  [tail(stdout, length), tail(stderr, length)].filter(Boolean).join('\n');

/** The same agent for one submission, which it can complete only once the command passes in its sandbox. */
export function verified(agent: Agent, { command, retries, timeoutMs }: Verification): Agent {
  let failures = 0;
  const wrapped: Agent = (props) => {
    const instructions = agent(props);
    useInstruction(`When you finish, this command will be run, and it must pass: ${command}`);
    useAgentFinish(async ({ harness, append, log }) => {
      const result = await harness.sandbox.exec(command, { timeoutMs });
      const { exitCode, timedOut } = result;
      if (exitCode === 0) return log.info(`${command} passed.`);
      const how = timedOut ? `took over ${timeoutMs / 1000} seconds` : `failed with exit code ${exitCode ?? 'unknown'}`;
      const details = outputOf(result, SHOWN_LENGTH);
      if (++failures > retries) throw new BulkheadError('verification_failed', `${command} ${how}.`, { details });
      log.warn(`${command} ${how}. Retry ${failures} of ${retries}.\n${details}`);
      const advice = 'Fix the cause, and do not weaken the check. Then say what you changed in all.';
      const body = `\`${command}\` ${how}. ${advice} Its output:\n\n${outputOf(result, KEPT_LENGTH)}`;
      append({ kind: 'signal', type: 'verification-failed', body });
    });
    return instructions;
  };
  return Object.assign(wrapped, agent);
}
