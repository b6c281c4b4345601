import { LRUCache } from 'lru-cache';
import type { Connector } from '../../connectors/connector.ts';
import { clock } from '../../platform/clock.ts';
import type { Tasks } from '../../platform/tasks.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import type { Captures } from './captures.ts';
import { HOST_PROVIDERS, type Disks } from './disks.ts';
import type { Lifecycle } from './lifecycle.ts';
import { instanceRef, workspaceKey, type Providers } from './providers.ts';
import type { Times } from './times.ts';
import { NEVER } from './turns.ts';
import type { Unpacks } from './unpacks.ts';
import type { Visits } from './visits.ts';
import type { Workspaces } from './workspaces.ts';

/** A sandbox is put to sleep this many keep-alives before its provider would end it. */
const ROUNDS_OF_WARNING = 5;

export interface KeeperOptions {
  store: Store;
  providers: Providers;
  disks: Disks;
  lifecycle: Lifecycle;
  captures: Captures;
  unpacks: Unpacks;
  visits: Visits;
  workspaces: Workspaces;
  times: Times;
  tasks: Tasks;
}

/** What the passing of time does to workspaces. */
export class Keeper {
  readonly #options: KeeperOptions;
  /** A backup that failed, perhaps after moving gigabytes, waits as long for the next as one that worked. */
  readonly #notSaved: LRUCache<string, true>;

  constructor(options: KeeperOptions) {
    this.#options = options;
    this.#notSaved = new LRUCache({ max: 10_000, ttl: options.times.backUpEveryMs });
  }

  async sleepAndExpire(): Promise<void> {
    const { store, lifecycle, visits, workspaces, times, tasks, disks } = this.#options;
    const now = clock.now();
    for (const row of await store.upkeep.idle(now, disks.reachable)) {
      const stillWanted = (current: WorkspaceRow) => current.sleep_at === row.sleep_at && !visits.isVisited(current);
      // A server without its disk leaves a request for sleep in this form.
      const reason = row.sleep_at === 0 ? 'requested' : 'idle';
      tasks.start('put a sandbox to sleep', workspaceKey(row), () =>
        lifecycle.sleep(row, { stillWanted, reason }).catch(async (error: unknown) => {
          // Or those that always fail, as with a revoked key, would stay ahead of all the others.
          await store.forTenant(row.tenant).workspaces.postponeSleep(row.id, clock.now() + times.keepAliveEveryMs);
          throw error;
        }),
      );
    }
    for (const row of await store.upkeep.expired(now, disks.reachable)) {
      tasks.start('destroy a workspace', workspaceKey(row), async () => {
        const condemned = await store.forTenant(row.tenant).workspaces.condemn(row.id, now);
        if (condemned) await workspaces.destroy(condemned);
      });
    }
  }

  /** For workspaces from before the database was shared, as after a copy from SQLite. */
  async nameDisk(): Promise<void> {
    const { store, providers, disks } = this.#options;
    for (const name of await store.upkeep.providersWithoutDisk(HOST_PROVIDERS)) {
      const connector = await providers.get(name).catch(() => undefined);
      for await (const { tenant, workspaceId, instanceId } of connector?.list() ?? [])
        await store.upkeep.nameDisk(tenant, workspaceId, instanceId, disks.own!);
    }
  }

  /** For providers that end sandboxes by themselves. */
  async keepAlive(): Promise<void> {
    const { store, providers, lifecycle, tasks } = this.#options;
    for (const row of await store.upkeep.awake()) {
      const connector = await providers.get(row.provider).catch(() => undefined);
      if (!connector?.keepAlive) continue;
      const start = (name: string, work: () => Promise<void>) =>
        tasks.start(name, workspaceKey(row), () =>
          work().catch((error: unknown) => {
            if (isErrorOf(error, 'sandbox_gone')) return lifecycle.noteLoss(row);
            if (!isErrorOf(error, 'workspace_not_found')) throw error;
          }),
        );
      start('keep a sandbox alive', () => this.#extend(row, connector));
      start('save the files of a sandbox', () => this.#backUp(row, connector));
    }
  }

  async #extend(row: WorkspaceRow, connector: Connector): Promise<void> {
    const { visits, times } = this.#options;
    const { endsAt = Infinity } = await connector.keepAlive!(instanceRef(row));
    if (endsAt - Date.now() > ROUNDS_OF_WARNING * times.keepAliveEveryMs) return;
    await visits.evictAndSleep(row, { reason: 'provider_time_limit' });
  }

  async #backUp(row: WorkspaceRow, connector: Connector): Promise<void> {
    const { store, lifecycle, captures, unpacks, times } = this.#options;
    if (clock.now() - (row.captured_at ?? 0) < times.backUpEveryMs || this.#notSaved.has(workspaceKey(row))) return;
    // A loss must not go back to half of a restore.
    await unpacks.apart(row, NEVER, async () => {
      const awake = await lifecycle.connectIfAwake(row);
      if (!awake || awake.row.unpack_tree !== null) return;
      if (!(await captures.backUp(awake.row, connector))) this.#notSaved.set(workspaceKey(row), true);
      // Another server cannot call this backup off before it suspends the sandbox.
      if (store.shared) await lifecycle.confirmSleep(row);
    });
  }
}
