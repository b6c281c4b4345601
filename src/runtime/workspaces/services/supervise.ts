import { setTimeout as sleep } from 'node:timers/promises';
import { newId } from '../../../platform/ids.ts';
import type { Command } from '../../../protocol/commands.ts';
import { BulkheadError, isErrorOf } from '../../../protocol/errors.ts';
import type { ServiceSpec } from '../../../protocol/sandboxes.ts';
import { SERVICE_PREFIX, UNCLAIMED, type ServiceChange, type ServiceRow } from '../../../store/services.ts';
import type { Store } from '../../../store/store.ts';
import { resolveVariables, type TenantPolicy } from '../../../tenants/policy.ts';
import type { Slots } from '../../limits/slots.ts';
import type { BackgroundCommands, CommandKey } from '../background.ts';
import { SandboxAsleep } from '../errors.ts';
import { runCommand } from '../exec.ts';
import type { Lifecycle } from '../lifecycle.ts';
import { specOf } from '../providers.ts';
import { NEVER } from '../turns.ts';
import { unwitnessed, type VisitRequest, type Visits } from '../visits.ts';
import { notReady, readinessScript, serviceScript } from './scripts.ts';

/** Every command has a deadline, and a timer holds 24 days at most. */
const RUN_MS = 20 * 86_400_000;
const READY_MS = 120_000;
const SLOT_WAIT_MS = 30_000;
const FIRST_PAUSE_MS = 250;
/** It is given up after this many runs in a row that each ended within `STEADY_MS`. */
const MAX_SHORT_RUNS = 5;
const STEADY_MS = 30_000;

export interface SupervisionParts {
  store: Store;
  policy: TenantPolicy;
  lifecycle: Lifecycle;
  visits: Visits;
  background: BackgroundCommands;
  execSlots: Slots;
}

/** `final`: no policy starts it again. */
type Ending = { state: 'asleep' | 'exited' | 'failed'; error: string | null; final?: boolean };

const ASLEEP: Ending = { state: 'asleep', error: null, final: true };

/** Resolves once the service's latest run is dead, whichever server started it. */
export async function endRun(background: BackgroundCommands, { tenant, workspace, command }: ServiceRow) {
  if (command === null) return;
  await background.kill({ tenant, workspace, id: command }, NEVER).catch((error: unknown) => {
    if (!isErrorOf(error, 'command_not_found') && !isErrorOf(error, 'workspace_not_found')) throw error;
  });
}

/** Keeps one service running for as long as its claim stands. Each run is a background command. */
export class Supervision {
  readonly #parts: SupervisionParts;
  readonly #onChange: () => void;
  readonly #over = new AbortController();
  #row!: ServiceRow;

  constructor(parts: SupervisionParts, onChange: () => void) {
    this.#parts = parts;
    this.#onChange = onChange;
  }

  /** Ends the run, and writes nothing more. */
  abandon(): void {
    this.#over.abort();
  }

  async run(claimed: ServiceRow): Promise<void> {
    this.#row = claimed;
    try {
      await endRun(this.#parts.background, claimed);
      await this.#restartAsNeeded();
    } catch (error) {
      if (!this.#over.signal.aborted && !isErrorOf(error, 'workspace_not_found')) throw error;
    } finally {
      await endRun(this.#parts.background, this.#row);
    }
  }

  async #restartAsNeeded(): Promise<void> {
    const { tenant, workspace, name } = this.#row;
    for (let shortRuns = 0; ;) {
      const spec = specOf(await this.#parts.lifecycle.get(tenant, workspace)).services?.[name];
      if (!spec) return this.#write({ state: 'asleep', ...UNCLAIMED });
      const began = performance.now();
      const { state, error, final } = await this.#runOnce(spec).catch(asEnding);
      shortRuns = performance.now() - began < STEADY_MS ? shortRuns + 1 : 0;
      const { restart = 'on-failure' } = spec;
      const isWanted = restart === 'always' || (restart === 'on-failure' && state === 'failed');
      if (final || !isWanted) return this.#write({ state, error, ...UNCLAIMED });
      if (shortRuns === MAX_SHORT_RUNS) {
        const reason = `${error} It has ended ${MAX_SHORT_RUNS} times in a row, and is not started again.`;
        return this.#write({ state: 'failed', error: reason, ...UNCLAIMED });
      }
      await this.#write({ state: 'starting', error, restarts: this.#row.restarts + 1 });
      await sleep(FIRST_PAUSE_MS * 2 ** Math.max(0, shortRuns - 1), undefined, { signal: this.#over.signal });
    }
  }

  async #runOnce(spec: ServiceSpec): Promise<Ending> {
    const { policy, background, execSlots } = this.#parts;
    const { tenant, workspace } = this.#row;
    const { signal } = this.#over;
    const variables = await resolveVariables(policy, tenant, spec.env);
    const entry = { variables, witness: unwitnessed(), isPassive: true, signal };
    const key: CommandKey = { tenant, workspace, id: newId(SERVICE_PREFIX) };
    const request = { command: serviceScript(spec), cwd: spec.cwd, timeoutMs: RUN_MS };
    await background.start(key, request, entry, await execSlots.take(tenant, signal, SLOT_WAIT_MS), spec.command);
    this.#row = { ...this.#row, command: key.id };
    await this.#write({ command: key.id });

    const ended = new AbortController();
    const running = background.wait(key, { waitMs: Infinity, signal }).finally(() => ended.abort());
    const checking = this.#awaitReadiness(spec, { ...entry, signal: AbortSignal.any([signal, ended.signal]) });
    const [command, fault] = await Promise.all([running, checking]);
    return fault ? { state: 'failed', error: fault, final: true } : endingOf(command);
  }

  /** Resolves with the reason if it had to stop the run. */
  async #awaitReadiness(spec: ServiceSpec, entry: VisitRequest): Promise<string | undefined> {
    const { signal } = entry;
    const command = readinessScript(spec);
    const timeoutMs = spec.ready?.timeoutMs ?? READY_MS;
    const deadline = performance.now() + timeoutMs;
    // A check that breaks off, as when the vendor is out of reach, says nothing about the service.
    while (!signal.aborted && performance.now() < deadline) {
      const leftMs = Math.ceil(deadline - performance.now());
      const isReady = !command || (await this.#check({ command, cwd: spec.cwd, timeoutMs: leftMs }, entry));
      if (isReady && !signal.aborted) return this.#write({ state: 'ready' }).then(() => undefined);
      await sleep(FIRST_PAUSE_MS, undefined, { signal }).catch(() => {});
    }
    if (signal.aborted) return undefined;
    await endRun(this.#parts.background, this.#row);
    return notReady(spec, timeoutMs);
  }

  async #check(request: Parameters<typeof runCommand>[1], entry: VisitRequest): Promise<boolean> {
    try {
      using visit = await this.#parts.visits.open(this.#row.tenant, this.#row.workspace, entry);
      const control = { id: newId(SERVICE_PREFIX), signal: entry.signal, onOutput() {} };
      return (await runCommand(visit, request, control)).exitCode === 0;
    } catch {
      return false;
    }
  }

  async #write(change: ServiceChange): Promise<void> {
    this.#over.signal.throwIfAborted();
    const row = await this.#parts.store.forTenant(this.#row.tenant).services.change(this.#row, change);
    if (!row) this.abandon();
    this.#over.signal.throwIfAborted();
    this.#row = row!;
    this.#onChange();
  }
}

function endingOf({ state, exitCode, error }: Command): Ending {
  // By a sleep, a suspension or a caller, none of which wants it back at once.
  if (state === 'killed') return ASLEEP;
  if (state === 'exited') return { state: exitCode === 0 ? 'exited' : 'failed', error: `It exited with ${exitCode}.` };
  return { state: 'failed', error: error ?? 'It ran for as long as a command can.' };
}

/** For a run that could not start. */
function asEnding(error: unknown): Ending {
  if (error instanceof SandboxAsleep || isErrorOf(error, 'tenant_suspended')) return ASLEEP;
  if (!(error instanceof BulkheadError) || error.type === 'workspace_not_found') throw error;
  return { state: 'failed', error: `It could not start. ${error.message}` };
}
