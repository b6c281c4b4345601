import { hash } from 'node:crypto';
import { clock } from '../../platform/clock.ts';
import type { Page } from '../../protocol/common.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { Refusal } from '../../protocol/network.ts';
import type { Labels } from '../../protocol/owners.ts';
import type {
  NewWorkspace,
  Workspace,
  WorkspaceFork,
  WorkspaceState,
  WorkspaceUpdate,
} from '../../protocol/workspaces.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import { toPublicError } from '../../store/storage-error.ts';
import type { Store } from '../../store/store.ts';
import type { WorkspaceFilter } from '../../store/workspaces.ts';
import { hashKey } from '../idempotency.ts';
import type { BackgroundCommands } from './background.ts';
import type { Disks } from './disks.ts';
import { workspaceNotFound } from './errors.ts';
import type { Origin, Origins } from './origins.ts';
import { checkSettings, planRow, type PlanningOptions, type Settings } from './planning.ts';
import { instanceRef, lossOf, optionsIn, specOf } from './providers.ts';
import type { Setups } from './setup/setups.ts';
import { setupStatusOf } from './setup/status.ts';
import type { Snapshots } from './snapshots.ts';
import type { Storage } from './storage.ts';
import { unwitnessed, type Visits } from './visits.ts';

export interface WorkspacesOptions extends PlanningOptions {
  store: Store;
  disks: Disks;
  visits: Visits;
  origins: Origins;
  snapshots: Snapshots;
  background: BackgroundCommands;
  storage: Storage;
  setups: Setups;
}

/** Creates, finds and deletes workspaces. */
export class Workspaces {
  readonly #options: WorkspacesOptions;

  constructor(options: WorkspacesOptions) {
    this.#options = options;
  }

  /** Throws unless the tenant could have a workspace with these settings. */
  check(tenant: string, settings: Settings): Promise<void> {
    return checkSettings(this.#options, tenant, settings);
  }

  /** A row that has yet to be stored. No sandbox is made at a provider until it has been. */
  plan(tenant: string, settings: Settings, origin: Origin, signal: AbortSignal): Promise<WorkspaceRow> {
    return planRow(this.#options, tenant, settings, origin, signal);
  }

  create(tenant: string, request: NewWorkspace, signal: AbortSignal): Promise<Workspace> {
    return this.#create(tenant, request, signal, async () => {
      await this.check(tenant, request);
      if (request.git) await this.#options.storage.checkRoom(tenant, { workspaces: 1, bytes: 1 });
      return this.plan(tenant, request, await this.#options.origins.resolve(tenant, request, signal), signal);
    });
  }

  fork(tenant: string, id: string, request: WorkspaceFork, signal: AbortSignal): Promise<Workspace> {
    const { lifecycle, snapshots } = this.#options;
    const whole = { id, ...request };
    return this.#create(tenant, whole, signal, async () => {
      const original = await lifecycle.get(tenant, id);
      const settings = { ...inheritedFrom(original, request.provider), ...request };
      await this.check(tenant, settings);
      const { tree, row } = await snapshots.capture({ tenant, workspace: id, signal }, 'copy');
      const setupTree = !request.setup && setupStatusOf(row)?.state === 'done' ? tree : null;
      return this.plan(tenant, settings, { tree, setupTree, spec: { forkOf: id } }, signal);
    });
  }

  async get(tenant: string, id: string): Promise<Workspace> {
    return toWorkspace(await this.#options.lifecycle.get(tenant, id));
  }

  async list(tenant: string, filter: WorkspaceFilter): Promise<Page<Workspace>> {
    const { items, next } = await this.#options.store.forTenant(tenant).workspaces.list(filter);
    return { items: items.map(toWorkspace), next };
  }

  async refusals(tenant: string, id: string): Promise<Refusal[]> {
    const { lifecycle, providers, disks } = this.#options;
    const row = await lifecycle.get(tenant, id);
    disks.check(row);
    if (row.instance === null) return [];
    return (await providers.get(row.provider)).refusals?.(instanceRef(row)) ?? [];
  }

  async update(tenant: string, id: string, { labels, ttlMs }: WorkspaceUpdate): Promise<Workspace> {
    const change = { labels: labels && JSON.stringify(labels), expires_at: ttlMs && clock.now() + ttlMs };
    return toWorkspace(await this.#options.lifecycle.update({ tenant, id }, change));
  }

  async sleep(tenant: string, id: string, signal: AbortSignal): Promise<Workspace> {
    const { lifecycle, visits, background } = this.#options;
    await background.killAll(tenant, id, signal);
    await visits.evictAndSleep(await lifecycle.get(tenant, id));
    return this.get(tenant, id);
  }

  async delete(tenant: string, id: string): Promise<void> {
    const { workspaces } = this.#options.store.forTenant(tenant);
    const condemned = await workspaces.condemn(id);
    const row = condemned ?? (await workspaces.getAny(id));
    // One that still waits for its disk must not be reported as gone.
    if (!row || (!condemned && !row.disk)) throw workspaceNotFound();
    await this.destroy(row);
  }

  /** For a workspace that has been condemned. If this fails, it is tried again later. */
  async destroy(row: WorkspaceRow): Promise<void> {
    this.#options.visits.evict(row);
    await this.#options.lifecycle.destroy(row);
    this.#options.storage.freed(row.tenant);
  }

  async #create(
    tenant: string,
    request: { idempotencyKey?: string; owner?: string; wait?: boolean },
    signal: AbortSignal,
    plan: () => Promise<WorkspaceRow>,
  ): Promise<Workspace> {
    const { store } = this.#options;
    const { workspaces } = store.forTenant(tenant);
    const idempotency_key =
      request.idempotencyKey === undefined ? null : hashKey(request.idempotencyKey, request.owner);
    const fingerprint = idempotency_key && fingerprintOf(request);
    let planned: WorkspaceRow | undefined;
    let row: WorkspaceRow | undefined;
    while (!(row = idempotency_key ? await workspaces.withKey(idempotency_key) : undefined)) {
      row = planned ??= { ...(await plan()), idempotency_key, fingerprint };
      if (await workspaces.insert(row)) break;
    }
    if (row.fingerprint !== fingerprint) {
      throw new BulkheadError('idempotency_conflict', 'This idempotency key was used for a different workspace.');
    }
    if (row.instance !== null && !row.setup_due) return toWorkspace(row);
    try {
      return toWorkspace(await this.#start(row, request.wait ?? true, signal));
    } catch (error) {
      if (isErrorOf(error, 'workspace_not_found')) throw error;
      // With a key, a repeat of the request may already have been given this workspace, whose next use starts it.
      // One that an earlier request made may have been worked in, and have lost only its sandbox.
      if (idempotency_key && !(row === planned && isErrorOf(error, 'setup_failed'))) {
        const { type, message, details, meta, cause } = toPublicError(error);
        throw new BulkheadError(type, message, { details, cause, meta: { ...meta, keptWorkspace: row.id } });
      }
      await this.delete(tenant, row.id).catch(() => {});
      throw error;
    }
  }

  async #start(planned: WorkspaceRow, wait: boolean, signal: AbortSignal): Promise<WorkspaceRow> {
    const { lifecycle, setups, visits } = this.#options;
    const { tenant, id } = planned;
    if (planned.setup_due && !wait) return setups.start(planned).then(() => lifecycle.get(tenant, id));
    const row = planned.setup_due
      ? await setups.settle(planned, signal)
      : (await lifecycle.connect(planned, signal)).row;
    const failure = await setups.failureOf(row);
    if (failure) throw failure;
    if (!specOf(row).services) return row;
    using visit = await visits.open(tenant, id, { witness: unwitnessed(), signal });
    if (wait) await visit.servicesStarted(signal);
    return visit.row;
  }
}

/** The settings that a copy keeps. Options mean nothing to another provider. */
export function inheritedFrom(original: WorkspaceRow, provider = original.provider): Settings {
  const spec = specOf(original);
  const options = provider === original.provider && optionsIn(spec);
  const { env, setup, idleMs } = spec;
  const services = provider === 'virtual' ? undefined : spec.services;
  return { provider, ...options, owner: original.owner ?? undefined, env, setup, services, idleMs };
}

/** The same whatever the order of the keys. */
const fingerprintOf = (request: object): string =>
  hash(
    'sha256',
    JSON.stringify(request, (_key, value: unknown) =>
      value instanceof Object && !Array.isArray(value)
        ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
        : value,
    ),
  );

export function toWorkspace(row: WorkspaceRow): Workspace {
  return {
    id: row.id,
    provider: row.provider,
    state: row.state as WorkspaceState,
    owner: row.owner,
    labels: JSON.parse(row.labels) as Labels,
    ...specOf(row),
    setupStatus: setupStatusOf(row),
    lastLoss: lossOf(row),
    createdAt: row.created_at,
    expiresAt: row.expires_at,
  };
}
