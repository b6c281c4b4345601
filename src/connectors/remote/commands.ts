import { until } from '../../platform/until.ts';
import type { ExecRequest, ExecResult, Sandbox } from '../sandbox.ts';
import type { RawExec, RawExecRequest } from '../supervisor/raw-exec.ts';
import { Supervisor } from '../supervisor/supervisor.ts';
import { discard } from './ask.ts';
import { DriverError } from './driver.ts';
import { failedAs } from './failures.ts';
import type { Link } from './link.ts';
import { runWrapped } from './session.ts';
import { unlessInDoubt } from './vendor.ts';
import { silent, streaming, WireReader, WRAPPER_NAME } from './wire.ts';

/**
 * Runs the program that stops every command, if any has a process left. Then gives the wrappers of those commands a moment
 * to report that, and writes the files to disk if they are to be kept.
 */
const WIND_DOWN = `
for claim in "$BULKHEAD_STATE"/*.run; do [[ -e $claim ]] && { "$@"; break; }; done
for try in {1..40}; do
  busy=
  for process in /proc/[0-9]*/cmdline; do
    mapfile -d '' -n 5 words < $process && [[ \${words[4]} == ${WRAPPER_NAME} ]] && busy=1
  done
  [[ $busy ]] && sleep 0.025 || break
done
[[ ! $BULKHEAD_KEPT ]] || sync -f "$BULKHEAD_KEPT"
`;

const readerFor = (request: RawExecRequest): WireReader => new WireReader((...output) => request.onOutput(...output));

function supervisor({ image }: Link, raw: RawExec): Supervisor {
  const { machine, root, state, home } = image;
  return new Supervisor({ raw, machine, root, stateFolder: state, defaultEnv: { HOME: home, LANG: 'C.UTF-8' } });
}

/** For the supervisor's programs that stop commands. They print nothing, and can be repeated. */
function runShort(link: Link, request: RawExecRequest, wakes: boolean, script?: string): Promise<number> {
  return link.call(
    async (channel, signal) => {
      const program = { ...silent(request, link.setting(), script), live: false };
      const exitCode = await runWrapped(channel, program, readerFor(request), signal);
      if (exitCode === undefined) throw new DriverError('transient', 'The output was cut off.');
      return exitCode;
    },
    { ms: link.timing.quickMs, signal: request.disconnect, wakes },
  );
}

async function runCommand(link: Link, request: RawExecRequest): Promise<number | null> {
  const input = await link.stage(request.stdin, (parts) => discard(link, parts), request.disconnect);
  const reader = readerFor(request);
  const exitCode = await link.call(
    async (channel, signal) => {
      const stalled = new AbortController();
      const giveUp = (): void => {
        if (!reader.started) stalled.abort(new DriverError('transient', 'Nothing started.'));
      };
      const timer = setTimeout(giveUp, link.timing.quickMs);
      const listening = AbortSignal.any([signal, stalled.signal]);
      const running = runWrapped(
        channel,
        { ...streaming(request, link.setting(input)), live: true },
        reader,
        listening,
      );
      return until(running, listening).finally(() => clearTimeout(timer));
    },
    { signal: request.disconnect, repeats: (kind) => !reader.started && unlessInDoubt(kind) },
  );
  return exitCode ?? null;
}

async function exec(link: Link, request: ExecRequest): Promise<ExecResult> {
  let started = false;
  let suspended = false;
  // The supervisor's first program is the command, and any other stops it. Suspending the sandbox has done that too.
  const raw: RawExec = (program) => {
    const isCommand = !started;
    started = true;
    return (isCommand ? runCommand(link, program) : runShort(link, program, false)).catch((error: unknown) => {
      if (!failedAs(error, 'asleep')) throw error;
      suspended = true;
      return isCommand ? null : 0;
    });
  };
  const result = await supervisor(link, raw).exec(request);
  return result.end === 'crashed' && suspended ? { ...result, end: 'aborted' } : result;
}

export function remoteCommands(link: Link): Pick<Sandbox, 'exec' | 'stop'> {
  return {
    exec: (request) => exec(link, request),
    stop: (execId) => supervisor(link, (request) => runShort(link, request, true)).stop(execId),
  };
}

/** Stops every command with the usual warning, before the vendor pulls the plug. */
export function windDown(link: Link, files: 'keep' | 'lose', signal: AbortSignal): Promise<void> {
  const { root, state } = link.image;
  const env = { BULKHEAD_STATE: state, BULKHEAD_KEPT: files === 'keep' ? root : '' };
  return supervisor(link, (request) =>
    runShort(link, { ...request, env: { ...request.env, ...env }, disconnect: signal }, false, WIND_DOWN),
  ).stopAll();
}
