import type { Connector } from '../../connectors/connector.ts';
import type { Sandbox } from '../../connectors/sandbox.ts';
import { clock } from '../../platform/clock.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { WorkspaceReason } from '../../protocol/events.ts';
import type { Loss } from '../../protocol/workspaces.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { EMPTY_HASH } from '../../store/trees/format.ts';
import type { WorkspaceChange } from '../../store/workspaces.ts';
import { cutOff, type Presence } from '../presence.ts';
import type { Captures } from './captures.ts';
import type { Disks } from './disks.ts';
import { leaveToItsDisk } from './elsewhere.ts';
import { workspaceNotFound } from './errors.ts';
import type { IdleTime } from './idle-time.ts';
import { instanceRef, specOf, workspaceKey, workspaceRef, type Providers } from './providers.ts';
import type { SandboxTime } from './sandbox-time.ts';
import { SharedTurns } from './shared-turns.ts';
import type { Trees } from './trees.ts';
import { NEVER } from './turns.ts';

/** The next sandbox has to be set up anew. */
const withoutSandbox = (row: WorkspaceRow) =>
  ({ instance: null, state: 'asleep', sleep_at: null, setup_due: specOf(row).setup ? 1 : 0 }) as const;

export interface LifecycleOptions {
  presence: Presence;
  disks: Disks;
  store: Store;
  providers: Providers;
  trees: Trees;
  captures: Captures;
  sandboxTime: SandboxTime;
  idleTime: IdleTime;
}

export interface Connection {
  row: WorkspaceRow;
  sandbox: Sandbox;
}

export interface SleepOptions {
  /** Default: `requested`. */
  reason?: WorkspaceReason;
  /** Asked when no other step can come between. */
  stillWanted?(row: WorkspaceRow): boolean;
  /** Processes have to end now, with no time to save the files against their loss. */
  urgent?: boolean;
  /** For good, as when no server will be there: a sandbox whose files could be saved is destroyed. */
  retire?: boolean;
}

type Step<Result> = (row: WorkspaceRow, connector: Connector) => Promise<Result>;

/** Makes, wakes, suspends and destroys the sandbox behind each workspace, one step at a time among all servers. */
export class Lifecycle {
  readonly #options: LifecycleOptions;
  readonly #idleTime: IdleTime;
  readonly #steps: SharedTurns;
  /** By workspace, for each step under way: fires once another server may have taken the turn. */
  readonly #terms = new Map<string, AbortSignal>();

  constructor(options: LifecycleOptions) {
    this.#options = options;
    this.#idleTime = options.idleTime;
    this.#steps = new SharedTurns('step', options.store, options.presence);
  }

  /** Whether this server is making, waking, suspending or destroying a sandbox of the tenant's. */
  isBusyFor(tenant: string): boolean {
    return this.#steps.here.anyTaken(workspaceKey({ tenant, id: '' }));
  }

  async get(tenant: string, id: string): Promise<WorkspaceRow> {
    const row = await this.#options.store.forTenant(tenant).workspaces.get(id);
    if (!row) throw workspaceNotFound();
    return row;
  }

  async update(
    { tenant, id }: Pick<WorkspaceRow, 'tenant' | 'id'>,
    change: WorkspaceChange,
    stepHolder?: string,
  ): Promise<WorkspaceRow> {
    const row = await this.#options.store.forTenant(tenant).workspaces.update(id, change, stepHolder);
    if (!row) throw await this.get(tenant, id).then(cutOff);
    if (change.state) await this.#options.sandboxTime.follow(row);
    return row;
  }

  /** Makes a sandbox that holds the files of `tree`, and returns its instance id. */
  async fill(row: WorkspaceRow, tree: string, signal: AbortSignal): Promise<string> {
    const { store, providers, trees } = this.#options;
    const connector = await providers.get(row.provider);
    const instanceId = await connector.create({ ...workspaceRef(row), from: row.setup_image ?? undefined });
    if (tree === EMPTY_HASH) return instanceId;
    const sandbox = await connector.connect({ ...workspaceRef(row), instanceId });
    this.#checkTurn(row);
    await sandbox.unpack(trees.of(row.tenant), { tree, replace: true, signal });
    const draft = await sandbox.draft?.();
    if (draft) await store.forTenant(row.tenant).blobs.put(draft.blobs);
    return draft?.tree ?? instanceId;
  }

  /** Starts or wakes the sandbox if it has to. If it is gone, that is recorded before `sandbox_gone` is thrown. */
  async connect(seen: WorkspaceRow, signal: AbortSignal): Promise<Connection> {
    if (seen.transactional || this.#staysAwake(seen)) {
      const connector = await this.#options.providers.get(seen.provider);
      try {
        return { row: seen, sandbox: await connector.connect(instanceRef(seen)) };
      } catch (error) {
        if (seen.transactional || !isErrorOf(error, 'sandbox_gone')) throw error;
      }
    }
    return this.#step(seen, signal, async (found, connector) => {
      let row = found.state === 'asleep' ? await this.#wake(found, connector, signal) : found;
      // A lost sandbox is looked for again each time, since it may be on a disk that has come back.
      const sandbox = await connector.connect(instanceRef(row));
      if (this.#idleTime.wouldSleepEarly(row))
        row = await this.#save(row, { state: 'ready', sleep_at: this.#idleTime.sleepAt(row) }, 'used');
      return { row, sandbox };
    });
  }

  connectIfAwake(seen: WorkspaceRow): Promise<Connection | undefined> {
    return this.#step(seen, NEVER, async (row, connector) =>
      row.state === 'ready' ? { row, sandbox: await connector.connect(instanceRef(row)) } : undefined,
    );
  }

  /** For a sandbox that turned out to be gone while it was in use. */
  noteLoss(seen: WorkspaceRow): Promise<void> {
    return this.#step(seen, NEVER, async (row, connector) => {
      if (row.instance === seen.instance && row.loss === seen.loss) await this.#recordLoss(row, connector);
    });
  }

  /** Lets a lost workspace begin again with the files of `tree`. */
  revive(seen: WorkspaceRow, tree: string): Promise<void> {
    return this.#step(seen, NEVER, async (row, connector) => {
      if (row.state !== 'lost') return;
      this.#checkTurn(row);
      await connector.destroy(instanceRef(row));
      await this.#save(row, { ...withoutSandbox(row), captured: tree, disk: this.diskFor(connector) }, 'restored');
    });
  }

  /** After a use. It waits for any step under way here, which may be about to wake the sandbox or put it to sleep. */
  async postponeSleep(row: WorkspaceRow): Promise<void> {
    if (!this.#idleTime.wouldSleepEarly(row)) return;
    const endStep = await this.#steps.here.take(workspaceKey(row), NEVER);
    await this.#idleTime.restart(row).finally(endStep);
  }

  /** The disk that a new sandbox of this provider is on. */
  diskFor(connector: Connector): string | null {
    return connector.onLocalDisk ? this.#options.disks.own : null;
  }

  /** Ends every process. */
  sleep(seen: WorkspaceRow, options: SleepOptions = {}): Promise<void> {
    const { captures, disks, store } = this.#options;
    const { reason = 'requested' } = options;
    if (!disks.isHere(seen)) return leaveToItsDisk(store, seen);
    return this.#step(seen, NEVER, async (found, connector) => {
      if (found.transactional || options.stillWanted?.(found) === false) return;
      const retires = options.retire && connector.keepAlive !== undefined;
      if (found.state === 'asleep' && found.sleep_at === null && !(retires && found.instance)) return;
      if (found.instance === null) {
        this.#checkTurn(found);
        await destroyHalfMade(connector, found);
        await this.#save(found, withoutSandbox(found), reason);
        return;
      }
      const row = found.state === 'asleep' && retires ? await this.#wake(found, connector, NEVER) : found;
      await captures.cancelBackup(row);
      const saves = connector.keepAlive && row.state === 'ready' && !options.urgent;
      const saved = saves && (await captures.backUp(row, connector));
      // Saving can take long enough for someone to arrive.
      if (options.stillWanted?.(found) === false) return;
      if (!saved || !retires) return this.#suspend(row, connector, reason);
      this.#checkTurn(row);
      await connector.destroy(instanceRef(row));
      await this.#save(row, withoutSandbox(row), reason);
    }).catch(unlessGone);
  }

  /** If the workspace is asleep, sees to it that its sandbox is too: a use that overlapped the suspend can have woken it. */
  async confirmSleep(seen: WorkspaceRow): Promise<void> {
    const { store } = this.#options;
    const now = store.shared ? await store.forTenant(seen.tenant).workspaces.get(seen.id) : undefined;
    if (now && this.#isLeftAlone(now)) return;
    await this.#step(seen, NEVER, async (row, connector) => {
      if (row.state !== 'asleep' || row.instance === null) return;
      await this.#suspend(await this.#save(row, { sleep_at: this.#idleTime.sleepAt(row) }), connector);
    }).catch(unlessGone);
  }

  /** For a workspace that has been condemned. */
  async destroy(row: WorkspaceRow): Promise<void> {
    const { store, providers, captures, sandboxTime, disks } = this.#options;
    if (!disks.isHere(row)) return leaveToItsDisk(store, row);
    await captures.cancelBackup(row);
    const endStep = await this.#steps.take(row, NEVER);
    try {
      // It may have been another server's turn to destroy it.
      if (store.shared && !(await store.forTenant(row.tenant).workspaces.getAny(row.id))) return;
      await sandboxTime.follow({ ...row, state: 'deleting' });
      const connector = await providers.get(row.provider);
      if (row.instance !== null) await connector.destroy(instanceRef(row));
      // If the provider cannot say now, the sweep finds the sandbox once the row is gone.
      else await destroyHalfMade(connector, row).catch(() => {});
      await store.forTenant(row.tenant).workspaces.delete(row.id);
    } finally {
      endStep();
    }
  }

  async #wake(row: WorkspaceRow, connector: Connector, signal: AbortSignal): Promise<WorkspaceRow> {
    // First, so that a sandbox which costs money is put to sleep even if we crash before we learn that it woke.
    if (connector.keepAlive) await this.#save(row, { sleep_at: this.#idleTime.sleepAt(row) });
    this.#checkTurn(row);
    const { store, presence } = this.#options;
    const instance =
      row.instance === null
        ? await this.fill(
            row,
            // Set-up puts the files in place itself.
            row.setup_due ? EMPTY_HASH : (row.captured ?? row.base),
            store.shared ? AbortSignal.any([signal, presence.term]) : signal,
          )
        : ((await connector.wake?.(instanceRef(row))) ?? row.instance);
    return this.#save(
      row,
      { instance, state: 'ready', sleep_at: this.#idleTime.sleepAt(row), disk: this.diskFor(connector) },
      'used',
    );
  }

  async #suspend(row: WorkspaceRow, connector: Connector, reason?: WorkspaceReason): Promise<void> {
    // A wake that was cut off may have given the sandbox an id that was never written down.
    const woken = row.state === 'asleep' ? await connector.wake?.(instanceRef(row)) : undefined;
    const instanceId = woken ?? row.instance!;
    this.#checkTurn(row);
    const instance = (await connector.suspend({ ...workspaceRef(row), instanceId })) ?? instanceId;
    await this.#save(row, { instance, state: row.state === 'lost' ? 'lost' : 'asleep', sleep_at: null }, reason);
  }

  /** Where we save the files against such a loss, the next use starts from them. Elsewhere that is the owner's choice. */
  async #recordLoss(row: WorkspaceRow, connector: Connector): Promise<void> {
    if (row.instance === null) return;
    if (!connector.keepAlive) {
      await this.#save(row, { state: 'lost', sleep_at: null }, 'sandbox_lost');
      return;
    }
    this.#checkTurn(row);
    await connector.destroy(instanceRef(row));
    const loss: Loss = { at: clock.now(), filesFrom: row.captured_at ?? row.created_at };
    await this.#save(row, { ...withoutSandbox(row), loss: JSON.stringify(loss), loss_told: 0 }, 'sandbox_lost');
  }

  /** Whether it is awake, and no server is changing that. */
  #isLeftAlone(row: WorkspaceRow): boolean {
    return row.state === 'ready' && !row.step_holder && !this.#steps.here.isTaken(workspaceKey(row));
  }

  /** Spares most uses the two commits of a turn. */
  #staysAwake(row: WorkspaceRow): boolean {
    const { store, disks } = this.#options;
    return store.shared && disks.isHere(row) && this.#isLeftAlone(row) && !this.#idleTime.wouldSleepEarly(row);
  }

  /** Before a step does what no condition in the database could take back. */
  #checkTurn(row: WorkspaceRow): void {
    this.#options.presence.verify();
    this.#terms.get(workspaceKey(row))?.throwIfAborted();
  }

  #save(row: WorkspaceRow, change: WorkspaceChange, reason?: WorkspaceReason): Promise<WorkspaceRow> {
    const { store, presence } = this.#options;
    const isNews = change.state !== row.state || change.loss !== undefined;
    return this.update(row, isNews ? { ...change, reason } : change, store.shared ? presence.id : undefined);
  }

  async #step<Result>(seen: WorkspaceRow, signal: AbortSignal, work: Step<Result>): Promise<Result> {
    this.#options.disks.check(seen);
    const connector = await this.#options.providers.get(seen.provider);
    const endStep = await this.#steps.take(seen, signal);
    this.#terms.set(workspaceKey(seen), this.#options.presence.term);
    try {
      const row = await this.get(seen.tenant, seen.id);
      this.#options.disks.check(row);
      return await work(row, connector);
    } catch (error) {
      if (isErrorOf(error, 'sandbox_gone')) await this.#recordLoss(await this.get(seen.tenant, seen.id), connector);
      throw error;
    } finally {
      this.#terms.delete(workspaceKey(seen));
      endStep();
    }
  }
}

function unlessGone(error: unknown): void {
  if (!isErrorOf(error, 'sandbox_gone') && !isErrorOf(error, 'workspace_not_found')) throw error;
}

/** The sandbox may exist although its id was never written down. */
async function destroyHalfMade(connector: Connector, row: WorkspaceRow): Promise<void> {
  for (const found of await Array.fromAsync(connector.list(row.tenant))) {
    if (found.tenant === row.tenant && found.workspaceId === row.id) await connector.destroy(found);
  }
}
