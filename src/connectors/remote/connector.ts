import { randomBytes } from 'node:crypto';
import { until } from '../../platform/until.ts';
import { isErrorOf } from '../../protocol/errors.ts';
import type { SandboxOptions } from '../../protocol/sandboxes.ts';
import { ARCHIVE_LIMITS, type ArchiveLimits } from '../../store/trees/archive/import.ts';
import type { Connector, Images, InstanceRef } from '../connector.ts';
import { refuseOptions } from '../options.ts';
import { connectRemotePort } from '../ports/remote.ts';
import { Bindings, bindsSecrets, commonFault } from './bindings.ts';
import { Clients, type Accounts, type Client } from './clients.ts';
import { remoteCommands, windDown } from './commands.ts';
import { actOn, confirm, destroy, findOrMake, lookUp } from './control.ts';
import { dialRemote } from './dial.ts';
import type { RemoteProvider, Target } from './driver.ts';
import { failedAs } from './failures.ts';
import { remoteFiles } from './files.ts';
import { installationTag, instanceOf, specOf } from './identity.ts';
import { Searchers } from './search/searchers.ts';
import { UnfitImage } from './session.ts';
import { remoteTrees } from './trees.ts';
import { DEFAULT_TIMING, unlessInDoubt, type Timing, type Vendor } from './vendor.ts';

export type { Accounts } from './clients.ts';

export interface RemoteOptions {
  /** Tells this installation's sandboxes from others on the same account. Up to 64 letters, digits, `_`, `.` and `-`. */
  installation: string;
  /** The operator's values for `provider.settings`. Others are ignored. */
  settings: Record<string, string>;
  accounts: Accounts;
  timing?: Timing;
  /** The most that a capture takes from a sandbox. */
  limits?: ArchiveLimits;
}

/** The whole of a connector, over the little that a vendor's driver does. */
export function createRemoteConnector(provider: RemoteProvider, options: RemoteOptions): Connector {
  const { installation, accounts, timing = DEFAULT_TIMING, limits = ARCHIVE_LIMITS } = options;
  const clients = new Clients(provider, options.settings, timing);
  const searchers = new Searchers();
  const bindings = new Bindings();
  const targetOf = (instance: InstanceRef): Target => ({ ...specOf(installation, instance), id: instance.instanceId });

  async function asTenant<Result>(tenant: string, work: (vendor: Vendor, client: Client) => Promise<Result>) {
    const client = clients.of(await accounts.of(tenant));
    using vendor = client.vendor();
    return await work(await vendor.value, client);
  }

  function checkOptions({ bindSecrets: _bindSecrets, ...asked }: SandboxOptions): void {
    const others = Object.entries(asked).filter(([name]) => !provider.options.some((known) => known === name));
    refuseOptions(provider.name, Object.fromEntries(others));
    provider.checkOptions?.(asked);
  }

  /** A courtesy: the vendor is about to end every process anyway, and has to where commands cannot be run. */
  async function warn(client: Client, target: Target, files: 'keep' | 'lose'): Promise<void> {
    const signal = AbortSignal.timeout(Math.ceil(timing.quickMs / 3));
    const warning = client.link(target).then((link) => windDown(link, files, signal));
    await until(warning, signal).catch(() => {});
  }

  const images: Images = {
    newName: () => `bulkhead-setup-${randomBytes(16).toString('hex')}`,
    save: (instance, name) =>
      asTenant(instance.tenant, async (vendor, client) => {
        const target = targetOf(instance);
        await confirm(vendor, target);
        const call = { ms: timing.slowMs, repeats: unlessInDoubt };
        // A vendor may halt the sandbox for a moment, and cut the connections to it.
        await vendor
          .call((signal) => vendor.driver.saveImage!(target, name, signal), call)
          .finally(() => client.forget(target));
      }),
    delete: (tenant, name) =>
      asTenant(tenant, (vendor) =>
        vendor
          .call((signal) => vendor.driver.deleteImage!(name, signal), { ms: timing.slowMs })
          .catch((error: unknown) => (failedAs(error, 'gone') ? undefined : Promise.reject(error))),
      ),
  };

  return {
    ...(provider.savesImages && { images }),
    provider: provider.name,
    transactional: false,
    capabilities: { terminal: provider.converses === true, previews: provider.converses === true },
    checkOptions,
    ...(provider.bindingFault && {
      bindingFault: (binding, asked) => commonFault(binding, asked) || provider.bindingFault!(binding, asked),
    }),

    create: (workspace) =>
      asTenant(workspace.tenant, async (vendor, client) => {
        checkOptions(workspace.options ?? {});
        const spec = specOf(installation, workspace);
        const make = (from?: string) =>
          findOrMake(vendor, spec, (signal) => vendor.driver.create({ ...spec, from }, signal));
        const id = await make(workspace.from).catch((error: unknown) =>
          workspace.from && failedAs(error, 'refused', 'gone') ? make() : Promise.reject(error),
        );
        const target = { ...spec, id };
        // Where the id is the name, this may be the successor of a sandbox that was lost.
        client.forget(target);
        await client.link(target, 'fresh').catch(async (error: unknown) => {
          if (error instanceof UnfitImage) await destroy(vendor, target);
          throw error;
        });
        return target.id;
      }),

    async connect(instance) {
      const target = targetOf(instance);
      const link = await clients.of(await accounts.of(instance.tenant)).link(target);
      const commands = remoteCommands(link);
      return {
        root: link.image.root,
        ...remoteFiles(link),
        ...commands,
        ...(bindsSecrets(target) && { exec: (request) => bindings.exec(link, target, request, commands.exec) }),
        ...(provider.converses && { dial: (execId, line) => dialRemote(link, execId, line) }),
        ...(provider.converses && { connectPort: (port, signal) => connectRemotePort(link, port, signal) }),
        ...remoteTrees(link, limits),
        ...searchers.of(instance.tenant, link),
      };
    },

    async *list(tenant) {
      const seen = new Set<string>();
      const failures: unknown[] = [];
      for await (const { credentials, tenants } of accounts.all()) {
        if (tenant !== undefined && !tenants.includes(tenant)) continue;
        // One account's bad key must not hide the sandboxes of the others.
        for (const record of await listAccount(credentials).catch((error: unknown) => (failures.push(error), []))) {
          const instance = instanceOf(installation, record);
          if (!instance || !tenants.includes(instance.tenant) || seen.has(record.id)) continue;
          seen.add(record.id);
          yield { ...instance, createdAt: record.createdAt };
        }
      }
      if (failures.length > 0) throw failures[0];
    },

    suspend: (instance) =>
      asTenant(instance.tenant, async (vendor, client) => {
        const target = targetOf(instance);
        try {
          if ((await confirm(vendor, target)).awake) await warn(client, target, 'keep');
          return await actOn(vendor, target, timing.slowMs, (signal) => vendor.driver.suspend(target, signal));
        } finally {
          client.forget(target);
        }
      }),

    wake: (instance) =>
      asTenant(instance.tenant, async (vendor) => {
        const target = targetOf(instance);
        const wake = vendor.driver.wake?.bind(vendor.driver);
        if (!wake) return target.id;
        return findOrMake(vendor, target, async (signal) =>
          (await confirm(vendor, target, signal)).awake ? target.id : wake(target, signal),
        );
      }),

    keepAlive: (instance) =>
      asTenant(instance.tenant, async (vendor, client) => {
        const target = targetOf(instance);
        try {
          if ((await confirm(vendor, target)).awake) {
            return await actOn(vendor, target, timing.quickMs, (signal) => vendor.driver.keepAlive(target, signal));
          }
        } catch (error) {
          if (isErrorOf(error, 'sandbox_gone')) client.forget(target);
          // It has fallen asleep since it was looked up.
          if (!failedAs(error, 'gone', 'asleep')) throw error;
        }
        client.forget(target);
        return {};
      }),

    destroy: (instance) =>
      asTenant(instance.tenant, async (vendor, client) => {
        const target = targetOf(instance);
        try {
          const record = await lookUp(vendor, target);
          if (record?.awake) await warn(client, target, 'lose');
          if (record) await destroy(vendor, target);
          else
            await vendor.call(async (signal) => vendor.driver.destroyRemains?.(target, signal), { ms: timing.slowMs });
        } finally {
          client.forget(target);
        }
      }),

    async close() {
      await Promise.all([clients.close(), searchers.close()]);
    },
  };

  async function listAccount(credentials: Record<string, string>) {
    using lease = clients.of(credentials).vendor();
    const vendor = await lease.value;
    const tag = installationTag(installation);
    return await vendor.call((signal) => Array.fromAsync(vendor.driver.list(tag, signal)), { ms: timing.workMs });
  }
}
