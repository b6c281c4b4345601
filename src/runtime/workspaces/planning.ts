// From the settings that a workspace is asked for with, to its first row.
import { requireCapability } from '../../connectors/capabilities.ts';
import { clock } from '../../platform/clock.ts';
import { newId } from '../../platform/ids.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { environmentsIn, stepsOf } from '../../protocol/sandboxes.ts';
import type { NewWorkspace, WorkspaceSpec } from '../../protocol/workspaces.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import {
  joinVariables,
  NO_VARIABLES,
  resolveVariables,
  secretFor,
  type TenantPolicy,
  type Variables,
} from '../../tenants/policy.ts';
import type { Lifecycle } from './lifecycle.ts';
import type { Origin } from './origins.ts';
import { checkBoundSecrets, checkOptions, optionsFor, readyFor, type Providers } from './providers.ts';
import { checkPatterns } from './setup/inputs.ts';

export interface PlanningOptions {
  providers: Providers;
  policy: TenantPolicy;
  lifecycle: Lifecycle;
}

export type Settings = Omit<NewWorkspace, 'provider'> & { provider: string };

export async function checkSettings(
  { policy, providers }: PlanningOptions,
  tenant: string,
  settings: Settings,
): Promise<void> {
  await policy.checkProvider(tenant, settings.provider);
  const connector = await providers.get(settings.provider);
  providers.hostLists.check(settings.network);
  checkOptions(connector, await optionsFor(connector, settings, providers.hostLists));
  const { network = 'none', git, setup, services = {} } = settings;
  if (Object.keys(services).length > 0) requireCapability(connector, 'services');
  if (setup) {
    requireCapability(connector, 'setup');
    checkPatterns(stepsOf(setup));
  }
  if (connector.usesEgress && network !== 'none' && (await policy.networkOf(tenant)) === 'none') {
    throw new BulkheadError('forbidden', `This tenant may not use the network on ${settings.provider}.`, {
      details: `An admin can grant network with PATCH /v1/tenants/${tenant}.`,
    });
  }
  const variables = await allVariables(policy, tenant, settings);
  checkBoundSecrets(connector, readyFor(settings, variables), variables.bound);
  if (git?.secret) await secretFor(policy, tenant, git.secret, git.url);
}

export async function planRow(
  { policy, providers, lifecycle }: PlanningOptions,
  tenant: string,
  settings: Settings,
  origin: Origin,
  signal: AbortSignal,
): Promise<WorkspaceRow> {
  const { provider, env, setup, services, idleMs, owner, labels = {}, ttlMs } = settings;
  const connector = await providers.get(provider);
  const { transactional } = connector;
  const asked = await optionsFor(connector, settings, providers.hostLists);
  const options = readyFor(asked, await allVariables(policy, tenant, settings));
  const spec: WorkspaceSpec = { ...options, env, setup, services, idleMs, ...origin.spec };
  const now = clock.now();
  const row: WorkspaceRow = {
    tenant,
    id: newId('ws'),
    provider,
    instance: null,
    transactional: transactional ? 1 : 0,
    state: transactional ? 'ready' : 'asleep',
    spec: JSON.stringify(spec),
    owner: owner ?? null,
    labels: JSON.stringify(labels),
    base: origin.tree,
    captured: null,
    captured_at: null,
    loss: null,
    loss_told: 0,
    unpack_tree: null,
    unpack_replace: 0,
    unpack_runner: null,
    // A copy has all that set-up left, where that is nothing but files.
    setup_due: setup && !(transactional && origin.setupTree) ? 1 : 0,
    setup_runner: null,
    setup_status: null,
    setup_image: null,
    setup_tree: origin.setupTree ?? null,
    disk: lifecycle.diskFor(connector),
    step_holder: null,
    write_holder: null,
    used_at: null,
    conversation: null,
    idempotency_key: null,
    fingerprint: null,
    sleep_at: null,
    expires_at: ttlMs ? now + ttlMs : null,
    created_at: now,
  };
  if (transactional) row.instance = await lifecycle.fill(row, origin.tree, signal);
  return row;
}

/** Those of its set-up and services too. */
async function allVariables(policy: TenantPolicy, tenant: string, settings: Settings): Promise<Variables> {
  const sets = environmentsIn(settings).map((env) => resolveVariables(policy, tenant, env));
  return (await Promise.all(sets)).reduce(joinVariables, NO_VARIABLES);
}
