import { clock } from '../../../platform/clock.ts';
import { newId } from '../../../platform/ids.ts';
import type { Tasks } from '../../../platform/tasks.ts';
import { until } from '../../../platform/until.ts';
import { BulkheadError, isErrorOf } from '../../../protocol/errors.ts';
import { stepsOf } from '../../../protocol/sandboxes.ts';
import type { SetupStatus } from '../../../protocol/setup.ts';
import type { WorkspaceRow } from '../../../store/schema.ts';
import { toPublicError } from '../../../store/storage-error.ts';
import type { Store } from '../../../store/store.ts';
import { resolveVariables, type TenantPolicy } from '../../../tenants/policy.ts';
import { Bell } from '../../bell.ts';
import type { Slots } from '../../limits/slots.ts';
import type { Presence } from '../../presence.ts';
import type { BackgroundCommands, CommandControl, Waiting } from '../background.ts';
import type { Disks } from '../disks.ts';
import type { Lifecycle } from '../lifecycle.ts';
import { specOf, workspaceKey, type Providers } from '../providers.ts';
import type { Supervisors } from '../services/supervisors.ts';
import type { Stopper } from '../stopper.ts';
import type { Trees } from '../trees.ts';
import type { Visits } from '../visits.ts';
import type { SetupCaches } from './caches.ts';
import type { SetupImages } from './images.ts';
import { SetupRun } from './run.ts';
import { interrupted } from './site.ts';
import { NO_ATTEMPT, recordOf, setupStatusOf, type SetupRecord } from './status.ts';

/** So that commands which bring a server down do not bring each of the others down in turn. */
const MAX_CRASHES = 3;
const SLOT_WAIT_MS = 10 * 60_000;
const SHOWN_LOG_LENGTH = 4000;
const RECHECK_MS = 1000;

export interface SetupsOptions {
  store: Store;
  providers: Providers;
  policy: TenantPolicy;
  lifecycle: Lifecycle;
  visits: Visits;
  trees: Trees;
  background: BackgroundCommands;
  stopper: Stopper;
  supervisors: Supervisors;
  caches: SetupCaches;
  images: SetupImages;
  execSlots: Slots;
  presence: Presence;
  disks: Disks;
  tasks: Tasks;
}

interface Attempt {
  /** Resolves once it has started here, or is found to be another server's. */
  isOwn: Promise<boolean>;
  ended: Promise<void>;
}

/** Sees to it that a workspace's set-up runs on one server, to its end, before anyone else gets in. */
export class Setups {
  readonly #options: SetupsOptions;
  readonly #changes: Bell;
  readonly #closing = new AbortController();
  /** By workspace. */
  readonly #attempts = new Map<string, Attempt>();

  constructor(options: SetupsOptions) {
    this.#options = options;
    this.#changes = new Bell({ wakeups: options.store.wakeups, topic: 'command' });
  }

  /** Starts it if it is due and no server runs it. Resolves once it shows as running. */
  async start(row: WorkspaceRow): Promise<void> {
    await this.#attempt(row, false).isOwn;
  }

  /**
   * Resolves once set-up is done or has failed. A caller that `hasSlot` lends it to the set-up that it starts, which
   * could otherwise wait for that very slot.
   */
  async settle(seen: WorkspaceRow, signal: AbortSignal, hasSlot = false): Promise<WorkspaceRow> {
    const read = () => this.#options.lifecycle.get(seen.tenant, seen.id);
    let row = seen;
    while (row.setup_due) {
      const attempt = this.#attempt(row, hasSlot);
      const isOwn = await attempt.isOwn;
      if (isOwn) await until(attempt.ended, signal);
      const waiting = { waitMs: isOwn ? 0 : RECHECK_MS, signal };
      row = await this.#changes.until(workspaceKey(row), waiting, read, (now) => now.setup_runner === null);
    }
    return row;
  }

  /** Answers as soon as it is not running, or else after `waitMs`. */
  async wait(tenant: string, id: string, waiting: Waiting): Promise<SetupStatus> {
    const read = async () => setupStatusOf(await this.#options.lifecycle.get(tenant, id));
    const status = await this.#changes.until(
      workspaceKey({ tenant, id }),
      waiting,
      read,
      (now) => now?.state !== 'running',
    );
    if (!status) throw new BulkheadError('setup_not_found', 'This workspace has no set-up.');
    return status;
  }

  /** With the end of its log. */
  async failureOf(row: WorkspaceRow): Promise<BulkheadError | undefined> {
    const status = setupStatusOf(row);
    if (status?.state !== 'failed') return undefined;
    const key = { tenant: row.tenant, workspace: row.id, id: status.commandId! };
    const { background } = this.#options;
    // Its output is stored a moment after its outcome.
    await background.wait(key, { waitMs: 10_000, signal: this.#closing.signal });
    const details = `The end of its log:\n${(await background.tail(key, SHOWN_LOG_LENGTH)).text}`;
    return new BulkheadError('setup_failed', `The workspace's set-up failed. ${status.error}`, { details });
  }

  /** Goes on with those whose server has died. */
  async attend(): Promise<void> {
    const { store, presence, disks } = this.#options;
    for (const row of await store.setups.running(presence.id, disks.reachable)) this.#attempt(row, false);
  }

  /** What is under way is left for the next server. */
  stop(): void {
    this.#closing.abort(interrupted());
  }

  #attempt(seen: WorkspaceRow, hasSlot: boolean): Attempt {
    const key = workspaceKey(seen);
    const underWay = this.#attempts.get(key);
    if (underWay) return underWay;
    const started = Promise.withResolvers<boolean>();
    const ended = this.#run(seen, hasSlot, started.resolve).finally(() => this.#attempts.delete(key));
    const attempt = { isOwn: Promise.race([started.promise, ended.then(() => false)]), ended };
    attempt.isOwn.catch(() => {});
    this.#attempts.set(key, attempt);
    // Those who wait are told of a failure, and the workspace's record keeps it for the others.
    this.#options.tasks.start('set a workspace up', `${key}/${newId('try')}`, () =>
      ended.catch((error: unknown) => {
        if (toPublicError(error).type === 'internal_error') throw error;
      }),
    );
    return attempt;
  }

  async #claim(seen: WorkspaceRow): Promise<WorkspaceRow | undefined> {
    const { store, presence, disks } = this.#options;
    this.#closing.signal.throwIfAborted();
    disks.check(seen);
    const holder = seen.setup_runner;
    if (holder !== null && holder !== presence.id && (await store.upkeep.isLive(holder))) return undefined;
    const crashes = holder === null ? 0 : recordOf(seen).crashes + 1;
    const record: SetupRecord = { ...NO_ATTEMPT, commandId: newId('cmd'), startedAt: clock.now(), crashes };
    const change = {
      setup_runner: presence.id,
      setup_status: JSON.stringify(record),
      ...(seen.instance === null && crashes === 0 && { setup_image: null }),
    };
    return store.forTenant(seen.tenant).setups.swap(seen.id, holder, change);
  }

  /** All of it is one background command, which holds its log. */
  async #run(seen: WorkspaceRow, hasSlot: boolean, onStart: (isOwn: true) => void): Promise<void> {
    const row = await this.#claim(seen);
    if (!row) return;
    const { background, presence, supervisors } = this.#options;
    const { tenant, id: workspace } = row;
    const { commands = [], after = [] } = stepsOf(specOf(row).setup!);
    const signal = AbortSignal.any([this.#closing.signal, presence.term]);
    const outcome = Promise.withResolvers<unknown>();
    try {
      const key = { tenant, workspace, id: recordOf(row).commandId! };
      await background.track(key, [...commands, ...after].join('\n'), async (control) => {
        const work = this.#work(row, hasSlot, control, signal);
        outcome.resolve(work);
        const failed = await work;
        if (failed) throw failed;
        return { end: 'exited', exitCode: 0 };
      });
      onStart(true);
      await outcome.promise;
    } catch (error) {
      if (!this.#closing.signal.aborted) await this.#record(row, { error: toPublicError(error).message });
      throw error;
    }
    // Also if nobody is waiting to use it.
    await supervisors.resume(row);
  }

  /** Resolves with its failure, if it came to that. */
  async #work(row: WorkspaceRow, hasSlot: boolean, { signal: killed, onOutput }: CommandControl, signal: AbortSignal) {
    const { providers, policy, stopper, execSlots } = this.#options;
    const waiting = AbortSignal.any([signal, killed]);
    using _slot = hasSlot
      ? undefined
      : await execSlots
          .take(row.tenant, waiting, SLOT_WAIT_MS)
          .catch((error: unknown) => Promise.reject(waiting.aborted ? interrupted() : error));
    const steps = stepsOf(specOf(row).setup!);
    const connector = await providers.get(row.provider);
    const variables = await resolveVariables(policy, row.tenant, steps.env);
    const run = new SetupRun({ ...this.#options, row, steps, connector, variables, killed, signal, onOutput });
    const { crashes } = recordOf(row);
    if (crashes > 0) await stopper.stopAbandonedIn(row.tenant, row.id);
    const running = crashes < MAX_CRASHES ? run.run() : run.giveUp(`Its server stopped ${crashes} times while it ran.`);
    const failed = await running.catch((error: unknown) =>
      isErrorOf(error, 'setup_failed') ? error : Promise.reject(error),
    );
    const end = { cache: run.cache, error: failed ? failed.message : null, endedAt: clock.now() };
    if (!(await this.#record(row, end, { setup_due: 0, setup_tree: run.tree }))) throw interrupted();
    return failed;
  }

  async #record(row: WorkspaceRow, change: Partial<SetupRecord>, more = {}): Promise<boolean> {
    const { store, presence } = this.#options;
    const setup_status = JSON.stringify({ ...recordOf(row), ...change });
    const { setups } = store.forTenant(row.tenant);
    const saved = await setups.swap(row.id, presence.id, { setup_runner: null, setup_status, ...more });
    this.#changes.ring(workspaceKey(row));
    return saved !== undefined;
  }
}
