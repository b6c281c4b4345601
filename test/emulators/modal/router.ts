import { EventEmitter, once } from 'node:events';
import type { Readable } from 'node:stream';
import { settingHeaders } from '../shared/cloud.ts';
import type { Started } from '../shared/machine.ts';
import { refuse, type Call, type Methods } from './grpc.ts';
import type { Run, State } from './state.ts';

const MAX_VALUE_BYTES = 32_768;
const MAX_WRITE_BYTES = 16 * 1024 * 1024;
const NO_EXPIRY = -1;

/** All of a stream's output, which can be read from any offset, again and again. */
class Recording extends EventEmitter {
  readonly #pieces: Buffer[] = [];
  #ended = false;

  constructor(stream: Readable) {
    super();
    stream.on('data', (piece) => (this.#pieces.push(piece), this.emit('change')));
    stream.on('close', () => ((this.#ended = true), this.emit('change')));
  }

  async *from(offset: number, signal: AbortSignal) {
    for (let index = 0; index < this.#pieces.length || !this.#ended;) {
      const piece = this.#pieces[index];
      if (!piece) await once(this, 'change', { signal });
      else {
        if (offset < piece.length) yield piece.subarray(offset);
        offset = Math.max(0, offset - piece.length);
        index++;
      }
    }
  }
}

interface Exec extends Started {
  output: Recording[];
  written: number;
}

/** The service `modal.task_command_router.TaskCommandRouter`. It has no way to signal a program. */
export function routerMethods(state: State): Methods {
  const byRun = new WeakMap<Run, Map<string, Promise<unknown>>>();

  function runOf({ taskId }, { headers }: Call) {
    const run = state.runs.find((each) => `ta-${each.id}` === taskId);
    if (run && headers.authorization !== `Bearer ${run.routerToken}`) refuse('UNAUTHENTICATED', 'Bad token');
    return run?.box.awake ? run : refuse('NOT_FOUND', 'The sandbox has already shut down');
  }

  /** The client chooses an id for an exec or a snapshot, so that a repeated request has no second effect. */
  function onceFor<Value>(run: Run, id: string, make: () => Promise<Value>) {
    if (!byRun.has(run)) {
      byRun.set(run, new Map());
      run.box.connections.add(() => byRun.delete(run));
    }
    const made = byRun.get(run)!;
    if (!made.has(id)) made.set(id, make());
    return made.get(id) as Promise<Value>;
  }

  const execOf = (request, call: Call) =>
    onceFor<Exec>(runOf(request, call), request.execId, () => refuse('NOT_FOUND', 'No such exec'));

  async function start(request, call: Call) {
    const run = runOf(request, call);
    const env = Object.assign({}, ...request.secretSources.map((source) => source.env.contents));
    for (const [name, value] of Object.entries<string>(env)) {
      if (Buffer.byteLength(value) <= MAX_VALUE_BYTES) continue;
      refuse('INVALID_ARGUMENT', `Secret value for key '${name}' is too long (max ${MAX_VALUE_BYTES})`);
    }
    await onceFor(run, request.execId, async (): Promise<Exec> => {
      const started = await run.box.machine.start(request.commandArgs, { env });
      const { stdout, stderr } = started.child;
      return { ...started, output: [new Recording(stdout), new Recording(stderr)], written: 0 };
    });
  }

  async function* read(request, call: Call) {
    const run = runOf(request, call);
    const { output } = await execOf(request, call);
    for await (const data of output[request.fileDescriptor]!.from(request.offset, call.closed)) yield { data };
    if (!run.box.awake) refuse('UNAVAILABLE', 'Connection dropped');
  }

  async function write(request, call: Call) {
    const { offset, data, eof } = request;
    const exec = await execOf(request, call);
    if (data.length > MAX_WRITE_BYTES) refuse('INVALID_ARGUMENT', 'The write is too large');
    if (offset > exec.written || (eof && offset + data.length < exec.written)) refuse('INVALID_ARGUMENT', 'Bad offset');
    const fresh = Buffer.from(data).subarray(exec.written - offset);
    exec.written += fresh.length;
    if (fresh.length > 0) await new Promise((resolve) => exec.child.stdin.write(fresh, resolve));
    if (eof) exec.child.stdin.end();
  }

  async function wait(request, call: Call) {
    const code = await (await execOf(request, call)).exited;
    runOf(request, call);
    return { code };
  }

  function ready(request, call: Call) {
    if (!runOf(request, call).hasProbe) refuse('FAILED_PRECONDITION', 'Sandbox has no readiness probe');
  }

  function snapshot(request, call: Call) {
    const run = runOf(request, call);
    return onceFor(run, request.snapshotId, async () => {
      const folder = await state.cloud.snapshot(run.box);
      runOf(request, call);
      return { imageId: state.addSnapshot(run, folder, request.ttlSeconds !== NO_EXPIRY) };
    });
  }

  function setPolicy(request, call: Call) {
    const { box } = runOf(request, call);
    if (!box.proxy) refuse('FAILED_PRECONDITION', 'The sandbox was created without an outbound policy');
    const literal = (headers: object) =>
      Object.fromEntries(
        Object.entries(headers).map(([name, value]) => [
          name,
          value.replace(/\$(\$|\w+)/g, (_, rest) => (rest === '$' ? rest : '')),
        ]),
      );
    box.proxy = settingHeaders(request.policy.replacements.map(({ domain, headers }) => [domain, literal(headers)]));
  }

  return {
    TaskSetOutboundPolicy: ['other', setPolicy],
    SandboxWaitUntilReady: ['other', ready],
    TaskExecStart: ['exec', start],
    TaskExecStdioRead: ['other', read],
    TaskExecStdinWrite: ['upload', write],
    TaskExecWait: ['other', wait],
    TaskSnapshotFilesystem: ['suspend', snapshot],
  };
}
