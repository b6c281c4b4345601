import { notAFolder } from '../../connectors/file-errors.ts';
import { OutputTail } from '../../connectors/output-tail.ts';
import { workspacePath } from '../../connectors/paths.ts';
import type { ExecRequest, ExecResult } from '../../connectors/sandbox.ts';
import { newId } from '../../platform/ids.ts';
import {
  MAX_BUFFERED_BYTES,
  type ExecEnd,
  type ExecReply,
  type NewCommand,
  type OutputPiece,
} from '../../protocol/commands.ts';
import { resolveVariables, type TenantPolicy } from '../../tenants/policy.ts';
import type { Slots } from '../limits/slots.ts';
import { KEPT_LENGTH, OutputQueue } from './command-log.ts';
import type { Visit } from './visit.ts';
import type { VisitRequest, Visits } from './visits.ts';

export interface ExecCall {
  tenant: string;
  workspace: string;
  request: NewCommand;
  signal: AbortSignal;
}

export type ExecEvent = { type: 'start' } | ({ type: 'output' } & OutputPiece) | ({ type: 'exit' } & ExecEnd);

/** Refuses a folder that the command could not start in, while the reply can still be an error. */
export async function openForCommand(
  visits: Visits,
  { tenant, workspace }: Pick<ExecCall, 'tenant' | 'workspace'>,
  request: NewCommand,
  entry: VisitRequest,
): Promise<Visit> {
  using cleanUp = new DisposableStack();
  const visit = cleanUp.use(await visits.open(tenant, workspace, entry));
  const cwd = workspacePath(visit.sandbox.root, request.cwd ?? '');
  if (cwd && (await visit.sandbox.stat(cwd)).kind !== 'folder') throw notAFolder(cwd);
  cleanUp.move();
  return visit;
}

/** Runs a command to its end, and commits what it changed. */
export async function runCommand(
  visit: Visit,
  { command, cwd, stdin, timeoutMs }: NewCommand,
  control: Pick<ExecRequest, 'id' | 'signal' | 'onOutput'>,
): Promise<ExecResult> {
  const result = await visit.sandbox.exec({
    ...control,
    command,
    timeoutMs,
    cwd: cwd === undefined ? undefined : workspacePath(visit.sandbox.root, cwd),
    stdin: stdin === undefined ? undefined : Buffer.from(stdin),
  });
  await visit.commit();
  return result;
}

const endOf = ({ end, exitCode, rolledBack }: ExecResult, truncated: boolean): ExecEnd => ({
  exitCode,
  timedOut: end === 'timeout',
  truncated,
  ...(rolledBack && { rolledBack }),
});

export async function bufferedCommand(visit: Visit, request: NewCommand, signal: AbortSignal): Promise<ExecReply> {
  const tails = { stdout: new OutputTail(MAX_BUFFERED_BYTES), stderr: new OutputTail(MAX_BUFFERED_BYTES) };
  const result = await runCommand(visit, request, {
    id: newId('exec'),
    signal,
    onOutput: (stream, bytes) => tails[stream].push(stream, bytes),
  });
  signal.throwIfAborted();
  const [stdout, stderr] = [tails.stdout.read(), tails.stderr.read()];
  return { ...endOf(result, stdout.truncated || stderr.truncated), stdout: stdout.text, stderr: stderr.text };
}

export interface ForegroundOptions {
  visits: Visits;
  policy: TenantPolicy;
  execSlots: Slots;
}

/** Commands that their caller waits for. */
export class ForegroundCommands {
  readonly #options: ForegroundOptions;

  constructor(options: ForegroundOptions) {
    this.#options = options;
  }

  async buffered(call: ExecCall): Promise<ExecReply> {
    using held = new DisposableStack();
    const visit = await this.#open(call, held);
    return await bufferedCommand(visit, call.request, call.signal);
  }

  /** Only `call.signal` stops the command. A reader that is slow, or has left, does not hold the workspace. */
  async *streamed(call: ExecCall): AsyncGenerator<ExecEvent> {
    using opening = new DisposableStack();
    const visit = await this.#open(call, opening);
    const held = opening.move();
    const queue = new OutputQueue(KEPT_LENGTH);
    const result = runCommand(visit, call.request, {
      id: newId('exec'),
      signal: call.signal,
      onOutput: (stream, bytes) => queue.push(stream, bytes),
    });
    const finish = (): void => (held.dispose(), queue.end());
    result.then(finish, finish);

    yield { type: 'start' };
    let [sent, truncated] = [0, false];
    for await (const { start, stop, pieces } of queue.runs()) {
      truncated ||= start > sent;
      sent = stop;
      for (const piece of pieces) yield { type: 'output', ...piece };
    }
    const end = endOf(await result, truncated);
    call.signal.throwIfAborted();
    yield { type: 'exit', ...end };
  }

  /** The slot comes before the workspace's turn everywhere, so that two commands never wait for each other. */
  async #open({ tenant, workspace, request, signal }: ExecCall, held: DisposableStack): Promise<Visit> {
    const { visits, policy, execSlots } = this.#options;
    const variables = await resolveVariables(policy, tenant, request.env);
    held.use(await execSlots.take(tenant, signal));
    return held.use(
      await openForCommand(visits, { tenant, workspace }, request, { takeTurn: true, variables, signal }),
    );
  }
}
