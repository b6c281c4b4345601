// just-bash hands output up from command to script and returns it at the end. This interpreter
// knows where each command's output is bound, and delivers at once what is bound for the caller.
import { AsyncLocalStorage } from 'node:async_hooks';
import { posix } from 'node:path';
import type { CommandNode, ExecResult, PipelineNode, StatementNode } from 'just-bash';
import type { Deadline } from './deadline.ts';
import type { CommandCall, Redirections, Work } from './internals.ts';
import { justBash } from './just-bash.ts';
import { joinBytes, textFromBinary } from './text.ts';

export type Stream = 'stdout' | 'stderr';

/** One of the caller's streams, or an object that stands for a file, a pipe or a capture. */
type Destination = Stream | object;

interface Scope {
  deadline: Deadline;
  write(stream: Stream, text: string): void;
  stdout: Destination;
  stderr: Destination;
}

/** Programs that run other commands and leave their output as it is. */
const LAUNCHERS = new Set(['bash', 'sh', 'env', 'time', 'timeout', 'xargs']);

/** Errors that end only a pipeline's stage or a substitution, whose output is then used. */
const LOCAL_ERRORS = new Set(['ExitError', 'ErrexitError', 'BadSubstitutionError']);

/** Commands to which just-bash forgets to pass a pipe. */
const DEAF_TO_PIPES = new Set(['If', 'For', 'CStyleFor', 'Case']);

const scopes = new AsyncLocalStorage<Scope>();

/** Runs a script, giving `write` its output as it comes. */
export function streamed(deadline: Deadline, write: Scope['write'], work: Work): Promise<ExecResult> {
  return scopes.run({ deadline, write, stdout: 'stdout', stderr: 'stderr' }, async () => deliver(await work()));
}

/** Runs a command that is stopped after a while, as the whole script is at its deadline. Its status is then 124. */
export async function withTimeLimit(timeoutMs: number, work: Work): Promise<ExecResult> {
  const deadline = currentScope().deadline.within(timeoutMs);
  const result = await scopes.run({ ...currentScope(), deadline }, work);
  return deadline.passed ? { ...result, exitCode: 124 } : result;
}

export const sleep = (ms: number): Promise<void> => currentScope().deadline.sleep(ms);

/** Work that waits on the world outside counts as sleep. Its signal fires after `ms`, or at the script's deadline. */
export async function whileWaiting(ms: number, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const over = new AbortController();
  const slept = currentScope()
    .deadline.sleep(ms, over.signal)
    .then(() => over.abort());
  await work(over.signal).finally(() => (over.abort(), slept));
}

export class StreamingInterpreter extends justBash.Interpreter {
  constructor(options: unknown, state: unknown) {
    super(options, state);
    this.ctx.redirected = redirected;
    this.ctx.captured = captured;
    const { execFn } = this.ctx;
    // What xargs or find starts would otherwise get the variables that the script began with.
    this.ctx.execFn = (script, settings, ...rest) =>
      execFn(script, { env: this.buildExportedEnv(), ...settings }, ...rest);
    this.ctx.execCaptured = (script, settings) => captured(() => this.ctx.execFn(script, settings));
  }

  override async executeStatement(node: StatementNode): Promise<ExecResult> {
    const { deadline } = currentScope();
    if (deadline.turnIsOver) await deadline.nextTurn();
    return super.executeStatement(node);
  }

  override async executePipeline(node: PipelineNode): Promise<ExecResult> {
    return deliver(await super.executePipeline(node));
  }

  async executeStage(pipeline: PipelineNode, node: CommandNode, stdin: string): Promise<ExecResult> {
    stopAtDeadline();
    const index = pipeline.commands.indexOf(node);
    if (index > 0 && DEAF_TO_PIPES.has(node.type)) this.ctx.state.groupStdin = stdin;
    const work = () => this.executeCommand(node, stdin);
    if (index === pipeline.commands.length - 1) return work();
    return captured(work, pipeline.pipeStderr?.[index]);
  }

  override async runCommand(...call: CommandCall): Promise<ExecResult> {
    const [name, , , , skipFunctions] = call;
    const program = posix.basename(name);
    const isFunction = !skipFunctions && this.ctx.state.functions.has(name);
    // Others, such as awk and find, read or reorder the output of what they run.
    const isLive = isFunction || LAUNCHERS.has(program) || !this.ctx.commands.has(program);
    const work = () => super.runCommand(...call);
    return asText(await (isLive ? work() : within({}, {}, work)));
  }

  /** Delivers a `set -x` line ahead of its command if it can, and returns what is left. */
  trace(line: string): string {
    if (!line || this.ctx.state.fileDescriptors?.has(2)) return line;
    const { stdout, stderr } = deliver({ stdout: '', stderr: line, exitCode: 0 });
    return stdout + stderr;
  }
}

function currentScope(): Scope {
  const scope = scopes.getStore();
  if (!scope) throw new Error('The interpreter runs only inside streamed().');
  return scope;
}

function within(stdout: Destination, stderr: Destination, work: Work): Promise<ExecResult> {
  return scopes.run({ ...currentScope(), stdout, stderr }, work);
}

function redirected({ standardRoutes }: Redirections, work: Work): Promise<ExecResult> {
  const outer = currentScope();
  const destination = (fd: number): Destination => {
    const route = standardRoutes.get(fd);
    if (route?.kind !== 'dup-out') return route ?? {};
    return route.sourceFd === 1 ? outer.stdout : route.sourceFd === 2 ? outer.stderr : route;
  };
  return within(destination(1), destination(2), work);
}

/** Runs work whose output the shell itself reads. If cut short, that output is not used. */
async function captured(work: Work, withStderr = false): Promise<ExecResult> {
  const capture = {};
  const stderr = withStderr ? capture : currentScope().stderr;
  try {
    const result = await within(capture, stderr, async () => deliver(await work()));
    stopAtDeadline();
    return result;
  } catch (error) {
    if (error instanceof Error && 'stdout' in error && !LOCAL_ERRORS.has(error.name)) {
      Object.assign(error, { stdout: '', internalOutputAccounting: { stdout: 0, stderr: 0 } });
    }
    throw error;
  }
}

/** Takes out of a result what can be delivered now. */
function deliver(result: ExecResult): ExecResult {
  if (!result.stdout && !result.stderr) return result;
  const scope = currentScope();
  const text = asText(result);
  const rest = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    const destination = scope[stream];
    if (!text[stream]) continue;
    if (typeof destination === 'string') scope.write(destination, text[stream]);
    // After `2>&1` the two are joined command by command, which keeps their order.
    else rest[destination === scope.stdout ? 'stdout' : 'stderr'] += text[stream];
  }
  return { ...text, ...rest, internalOutputAccounting: { stdout: 0, stderr: 0 } };
}

/** All output is text from here on, so that any two pieces can be joined. */
function asText(result: ExecResult): ExecResult {
  const { stdoutKind: _kind, stdoutEncoding: _encoding, ...text } = result;
  const convert = justBash.stdoutKind(result) === 'bytes' ? textFromBinary : joinBytes;
  return { ...text, stdout: convert(result.stdout), internalOutputAccounting: undefined };
}

/** Unwinds the script. just-bash's own deadline would drop output on its way to a file. */
export function stopAtDeadline(): void {
  if (!currentScope().deadline.passed) return;
  throw Object.assign(new justBash.LimitError('out of time'), { stderr: '' });
}
