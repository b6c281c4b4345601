import { setImmediate as nextTurn } from 'node:timers/promises';
import { clock } from '../../platform/clock.ts';
import type { Logger } from '../../platform/logger.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import type { Subject, Use } from '../../store/usage-rows.ts';
import { instanceRef, specOf, workspaceKey, type Providers } from './providers.ts';

export interface SandboxTimeOptions {
  store: Store;
  providers: Providers;
  logger: Logger;
}

const subjectOf = (row: WorkspaceRow): Subject => ({
  agent: specOf(row).conversation?.agent,
  provider: row.provider,
  payer: 'operator',
  owner: row.owner,
  labels: row.labels,
});

/** Meters real sandboxes while they are awake, and transactional ones, which never sleep, while they run a command. */
export class SandboxTime {
  readonly #options: SandboxTimeOptions;
  /** By workspace. A write for each command would cost more than most commands do. */
  readonly #commands = new Map<string, { row: WorkspaceRow; ms: number }>();

  constructor(options: SandboxTimeOptions) {
    this.#options = options;
  }

  /** Call once its state has changed. If this fails, `advanceClocks` makes up for it. */
  async follow(row: WorkspaceRow): Promise<void> {
    if (!row.transactional) await this.#logged(row.tenant, this.#startOrStop(row));
  }

  async #startOrStop(row: WorkspaceRow): Promise<void> {
    const { store, providers } = this.#options;
    const { sandboxClocks } = store.forTenant(row.tenant);
    if (row.state !== 'ready') return sandboxClocks.stop(row.id);
    const payer = (await providers.get(row.provider)).payerOf?.(instanceRef(row));
    await sandboxClocks.start(row.id, { ...subjectOf(row), ...(payer && { payer }) });
  }

  async ofCommand<Result>(row: WorkspaceRow, running: Promise<Result>): Promise<Result> {
    const began = performance.now();
    try {
      return await running;
    } finally {
      const earlier = this.#commands.get(workspaceKey(row))?.ms ?? 0;
      this.#commands.set(workspaceKey(row), { row, ms: earlier + performance.now() - began });
    }
  }

  /** What cannot be written is dropped, since the commit may have happened all the same. */
  async writeCommands(): Promise<void> {
    const byTenant = Map.groupBy(this.#commands.values(), ({ row }) => row.tenant);
    this.#commands.clear();
    for (const [tenant, commands] of byTenant) {
      const uses = commands.map(({ row, ms }): Omit<Use, 'tenant'> => {
        return { at: clock.now(), subject: subjectOf(row), amounts: { sandbox_ms: Math.ceil(ms) } };
      });
      await this.#logged(tenant, this.#options.store.forTenant(tenant).usage.add(uses));
    }
  }

  /** Also starts or stops the clocks that a crash has left out of step with their workspaces. */
  async advanceClocks(): Promise<void> {
    const { store } = this.#options;
    const clocks = await store.runningClocks();
    const awake = new Map((await store.upkeep.awake()).map((row) => [workspaceKey(row), row]));
    for (const { tenant, workspace: id } of clocks) {
      if (!awake.delete(workspaceKey({ tenant, id })))
        await this.#logged(tenant, store.forTenant(tenant).sandboxClocks.stop(id));
    }
    for (const row of awake.values()) await this.follow(row);
    for (const tenant of new Set(clocks.map((clock) => clock.tenant)))
      await this.#logged(tenant, store.forTenant(tenant).sandboxClocks.advance());
  }

  /** One tenant's failure must not cost the others their turn. */
  async #logged(tenant: string, writing: Promise<void>): Promise<void> {
    await writing.catch((err: unknown) => this.#options.logger.warn({ err, tenant }, 'Could not meter sandbox time'));
    // A row of commits to SQLite would not let anything else run.
    await nextTurn();
  }
}
