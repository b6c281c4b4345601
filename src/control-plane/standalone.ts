import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createModelCatalog, MODEL_KEY_NAMES } from '../agent/models/catalog.ts';
import type { OpenModel } from '../agent/models/model.ts';
import { Egress } from '../connectors/egress/egress.ts';
import { HostLists } from '../connectors/egress/host-lists.ts';
import { createAddressGuard, type AddressGuard } from '../platform/address-guard.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { SandboxChoice } from '../protocol/sandboxes.ts';
import type { AgentSource } from '../runtime/agent-source.ts';
import { openRuntime, type Runtime } from '../runtime/runtime.ts';
import { removeTree } from '../sandbox-local/files/remove.ts';
import type { ShellChildren } from '../sandbox-virtual/jobs/children.ts';
import { openSqlite } from '../store/dialects.ts';
import { lockFolder } from '../store/folder-lock.ts';
import { openStore, type Store } from '../store/store.ts';
import { ListingCaches } from '../store/trees/tree-store.ts';
import {
  joinVariables,
  maskingWhatLooksSecret,
  NO_VARIABLES,
  resolveVariables,
  type Secret,
  type TenantPolicy,
  type Variables,
} from '../tenants/policy.ts';
import { operatorAccount } from './accounts.ts';
import { DEFAULT_TENANT } from './bootstrap.ts';
import { readConfig, type Config, type Env } from './config.ts';
import { installationIdOf, makeDataFolder, openDataFile } from './data-folder.ts';
import { credentialNames, loadExtensions } from './extensions.ts';
import { makeReachable, type Reachable } from './in-process.ts';
import { loggerFor } from './logging.ts';
import type { Programs } from './programs.ts';
import { openProviders } from './providers.ts';

export interface StandaloneOptions {
  programs: Programs;
  config: Config;
  guard: AddressGuard;
  openModel(this: void, name: string): OpenModel;
  /** Without one, nothing outlives the runtime. */
  dataDir: string | undefined;
  /** The message for when another process has `dataDir`. */
  whenInUse: string;
  /** What `local` works in. */
  folder: string;
  /** In place of the agents' own. */
  provider?: string;
  /** For every command. */
  variables?: Variables;
  /** If given, one starts as soon as an agent chooses `virtual`, rather than at its first command. */
  shells?: ShellChildren;
}

/** The server's settings, less those of its HTTP side. */
export const standaloneConfig = (env: Env): Config =>
  readConfig({ BULKHEAD_LOG_LEVEL: 'warn', ...env, PORT: undefined });

/** What `openStandalone` takes from an environment. The models are those of its keys. */
export function standaloneParts(env: Env) {
  const config = standaloneConfig(env);
  const guard = createAddressGuard(config);
  const models = createModelCatalog({ env, guard });
  const openModel = (name: string) => models.openWithWindow(name, { operatorModels: true, secrets: new Map() });
  return { config, guard, openModel, defaultModel: models.defaultModel() };
}

/** Whoever starts it is the operator: every provider is granted, and the environment stands in for stored secrets. */
function operatorPolicy(env: Env, keyNames: readonly string[]): TenantPolicy {
  function release(name: string): [string, Secret] {
    if (keyNames.includes(name))
      throw new BulkheadError('forbidden', `${name} is a key of Bulkhead's own, which no sandbox may have.`);
    const value = env[name];
    if (!value) throw new BulkheadError('secret_missing', `The secret ${name} is not set in the environment.`);
    return [name, { value }];
  }
  return {
    checkProvider: async () => {},
    networkOf: async () => 'all',
    releaseSecrets: async (_tenant, names) => new Map(names.map(release)),
  };
}

/** One provider's machine means nothing to another. */
function movedTo(provider: string, choice: SandboxChoice): SandboxChoice {
  const { image: _image, region: _region, cpus: _cpus, memoryMb: _memoryMb, ...portable } = choice;
  return provider === choice.provider ? choice : { ...portable, provider };
}

async function openData({ dataDir, whenInUse }: StandaloneOptions, cleanUp: AsyncDisposableStack) {
  if (dataDir === undefined) {
    const scratch = cleanUp.adopt(await mkdtemp(join(tmpdir(), 'bulkhead-')), removeTree);
    return { dataDir: scratch, store: await openStore(openSqlite(':memory:')) };
  }
  makeDataFolder(dataDir);
  cleanUp.use(lockFolder(dataDir, new BulkheadError('submission_conflict', whenInUse)));
  return { dataDir, store: await openDataFile(dataDir) };
}

/** No sandbox is left running, since nothing will be there to put it to sleep. */
async function putAway(store: Store, runtime: Runtime, tenant: string, keep: boolean): Promise<void> {
  const failures: unknown[] = [];
  let after: string | undefined;
  do {
    const { items, next } = await store.forTenant(tenant).workspaces.list({ label: [], limit: 16, after });
    const ends = items.map((row) =>
      keep ? runtime.lifecycle.sleep(row, { retire: true }) : runtime.lifecycle.destroy(row),
    );
    await Promise.all(ends.map((end) => end.catch((error: unknown) => failures.push(error))));
    after = next ?? undefined;
  } while (after !== undefined);
  if (failures.length > 0) throw failures[0];
}

/** The server's own runtime, with no HTTP and no tenant records. Call `runtime.resume()` when older work may go on. */
export async function openStandalone(options: StandaloneOptions, cleanUp: AsyncDisposableStack): Promise<Reachable> {
  const { programs, config, guard, openModel, variables = NO_VARIABLES } = options;
  const { env } = config;
  const logger = loggerFor(config);
  const extensions = await loadExtensions(config.connectors);
  const { dataDir, store } = await openData(options, cleanUp);
  cleanUp.defer(() => store.close());

  const tenants = new Set([DEFAULT_TENANT]);
  // A vendor whose key merely is in the environment is never called.
  const chosen = new Set([options.provider]);
  const listings = new ListingCaches();
  const providers = openProviders({
    store,
    listings,
    installation: await installationIdOf(store),
    dataDir,
    localRoot: join(dataDir, 'workspaces'),
    localFolder: options.folder,
    toolchains: config.toolchains,
    extensions,
    shells: options.shells,
    egress: new Egress({ guard, lists: new HostLists(config), grantOf: (tenant) => policy.networkOf(tenant) }),
    async onAccounts(provider, open) {
      const accounts = operatorAccount(provider, env, async () => (chosen.has(provider.name) ? [...tenants] : []));
      // A missing key is reported before the model has cost anything.
      if (chosen.has(provider.name)) await accounts.of(DEFAULT_TENANT);
      // No server would be there to delete them.
      return { ...open(accounts), images: undefined };
    },
    env,
    logger,
  });
  cleanUp.defer(() => providers.close());

  const policy = operatorPolicy(env, [...MODEL_KEY_NAMES, ...credentialNames(extensions)]);
  const agents: AgentSource = async (tenant, name) => {
    const program = programs.get(name);
    if (!program) throw new BulkheadError('agent_not_found', `"${name}" is not among the agents that were started.`);
    tenants.add(tenant);
    return {
      ...program,
      openModel,
      resolveVariables: async (given) =>
        joinVariables(maskingWhatLooksSecret(await resolveVariables(policy, tenant, given)), variables),
      overrideSandbox(own) {
        const choice = movedTo(options.provider ?? own.provider, own);
        chosen.add(choice.provider);
        if (choice.provider === 'virtual') options.shells?.prepare();
        return choice;
      },
    };
  };
  const git = { cacheFolder: join(dataDir, 'git'), guard };
  const runtime = await openRuntime({ store, providers, policy, agents, listings, git, times: config.times, logger });
  cleanUp.defer(() => providers.closeAfter(runtime.close()));
  cleanUp.defer(async () => {
    await runtime.drain(AbortSignal.abort());
    await using all = new AsyncDisposableStack();
    for (const tenant of tenants) all.defer(() => putAway(store, runtime, tenant, options.dataDir !== undefined));
  });
  return cleanUp.use(makeReachable({ store, runtime, programs, logger, soleTenant: DEFAULT_TENANT }));
}
