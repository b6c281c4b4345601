import type { Connector, InstanceRef } from '../../connectors/connector.ts';
import { clock } from '../../platform/clock.ts';
import type { Logger } from '../../platform/logger.ts';
import type { Strays } from '../../protocol/workspaces.ts';
import type { Store } from '../../store/store.ts';
import type { Providers } from './providers.ts';

const SWEPT_AT = 'swept_at';
const HELD = 'sweep_held';
/** How far a provider's clock may be ahead of ours. */
const CLOCK_SLACK_MS = 60_000;
/** How long past the grace period a deleted workspace is remembered. */
const MEMORY_MS = 30 * 86_400_000;

export const isSweepHeld = async (store: Store): Promise<boolean> => Boolean(await store.installation.setting(HELD));

export interface SweepOptions {
  store: Store;
  providers: Providers;
  logger: Logger;
  /** How long a sandbox has to be without a workspace before it is destroyed. */
  graceMs: number;
}

interface Stray {
  connector: Connector;
  instance: InstanceRef & { createdAt: number };
  /** Since when the database has known that nothing owns it. */
  disownedAt: number | undefined;
}

/**
 * Destroys this installation's sandboxes that no workspace owns. A workspace's row is written before its sandbox is
 * made, and its deletion is remembered. So a stray that the database has never heard of, from before this server
 * started, means that the database was restored from a backup. That sandbox may hold the only copy of someone's work,
 * so the sweep then holds until the operator confirms.
 */
export class Sweep {
  readonly #options: SweepOptions;
  readonly #startedAt = Date.now();
  #hasSwept = false;
  #lastTick = 0;

  constructor(options: SweepOptions) {
    this.#options = options;
  }

  /** A shared database can also be restored under a running server, which shows as a counter that has gone back. */
  async watchForRestore(): Promise<void> {
    const { installation, upkeep } = this.#options.store;
    const before = this.#lastTick;
    const tick = await upkeep.tick();
    if (tick <= before) await installation.set(HELD, 'yes');
    this.#lastTick = tick;
  }

  async pass(): Promise<void> {
    const { store, logger, graceMs } = this.#options;
    const { strays, held, complete } = await this.#survey();
    const now = clock.now();
    if (complete) {
      await store.installation.set(SWEPT_AT, String(now));
      this.#hasSwept = true;
    }
    if (held) {
      const advice = 'See GET /v1/strays, save what you need, then POST /v1/strays/confirm';
      const message = `The database seems restored from a backup, so strays are kept. ${advice}`;
      if (strays.length > 0) logger.warn({ strays: strays.length }, message);
      return;
    }
    await this.#disown(strays);
    for (const { connector, instance, disownedAt = now } of strays) {
      if (now - disownedAt < graceMs) continue;
      await connector.destroy(instance).then(
        () => logger.info({ provider: connector.provider, ...instance }, 'Destroyed a stray sandbox'),
        (err: unknown) => logger.error({ err, ...instance }, 'Could not destroy a stray sandbox'),
      );
    }
    if (complete) await store.upkeep.forgetDisowned(now - graceMs - MEMORY_MS);
  }

  async report(): Promise<Strays> {
    const { strays, held } = await this.#survey();
    return this.#describe(strays, held);
  }

  async confirm(): Promise<Strays> {
    const { strays } = await this.#survey();
    await this.#disown(strays);
    await this.#options.store.installation.set(HELD, '');
    return this.#describe(strays, false);
  }

  async #describe(strays: Stray[], held: boolean): Promise<Strays> {
    const sweptAt = await this.#options.store.installation.setting(SWEPT_AT);
    const items = strays.map(({ connector, instance: { tenant, workspaceId, instanceId, createdAt } }) => {
      return { provider: connector.provider, tenant, workspaceId, instanceId, createdAt };
    });
    return { held, sweptAt: sweptAt ? Number(sweptAt) : null, items };
  }

  async #disown(strays: Stray[]): Promise<void> {
    for (const { instance, disownedAt } of strays) {
      if (disownedAt === undefined) await this.#options.store.upkeep.disown(instance.tenant, instance.workspaceId);
    }
  }

  async #survey(): Promise<{ strays: Stray[]; held: boolean; complete: boolean }> {
    const { store, providers, logger } = this.#options;
    const wasHeld = await isSweepHeld(store);
    const strays: Stray[] = [];
    let complete = true;
    for (const connector of await providers.available()) {
      try {
        for await (const instance of connector.list()) {
          const { tenant, workspaceId, createdAt } = instance;
          if (await store.upkeep.hasWorkspace(tenant, workspaceId)) continue;
          strays.push({
            connector,
            instance,
            disownedAt: await store.upkeep.disownedAt(tenant, workspaceId, createdAt),
          });
        }
      } catch (err) {
        logger.error({ err, provider: connector.provider }, 'Could not list sandboxes');
        complete = false;
      }
    }

    if (store.shared) await this.watchForRestore();
    // What was seen may be older than a confirmation, and must not undo it.
    if (wasHeld) return { strays, complete, held: true };
    const knownFrom = this.#startedAt + (this.#hasSwept ? 0 : CLOCK_SLACK_MS);
    if (strays.some(({ instance, disownedAt }) => disownedAt === undefined && instance.createdAt < knownFrom)) {
      await store.installation.set(HELD, 'yes');
    }
    return { strays, complete, held: await isSweepHeld(store) };
  }
}
