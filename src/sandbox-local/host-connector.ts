import type { Connector, InstanceRef } from '../connectors/connector.ts';
import { refuseOptions, type OptionFaults } from '../connectors/options.ts';
import type { Sandbox } from '../connectors/sandbox.ts';
import type { SandboxOptions } from '../protocol/sandboxes.ts';
import { folderGone, withFileErrors } from './files/errors.ts';
import { hostFiles } from './files/host-files.ts';
import { openRoot, type WorkspaceFolder } from './files/locate.ts';
import { removeAbandoned } from './files/remove.ts';
import type { Draft, InstanceFolders, Registry } from './registry.ts';
import { describeSystem } from './system.ts';
import { HostCopies } from './trees/ready-copies.ts';
import { Workers } from './worker/workers.ts';

/** How one sandbox's commands run. */
export interface Shell extends Required<Pick<Sandbox, 'exec' | 'stop' | 'dial'>> {
  /** Resolves once every process is dead. */
  stopAll(): Promise<void>;
}

interface Opened {
  workspace: WorkspaceFolder;
  shell: Shell;
  connectPort: NonNullable<Sandbox['connectPort']>;
}

export interface HostProvider extends Pick<Connector, 'provider' | 'shellNotes'> {
  registry: Registry;
  /** The PATH of its commands. */
  path: string;
  /** A sandbox that is ready for these options, if there is one. */
  takeSpare?(options: SandboxOptions): Draft | undefined;
  faults: (options: SandboxOptions) => OptionFaults;
  open(folders: InstanceFolders, instance: InstanceRef): Opened | Promise<Opened>;
}

/** All that providers share whose workspaces are folders of this machine. */
export function hostConnector(host: HostProvider): Connector {
  const { registry, provider, shellNotes } = host;
  const workers = new Workers();

  const checkOptions = (options: SandboxOptions): void => refuseOptions(provider, options, host.faults(options));

  async function connect(instance: InstanceRef): Promise<Sandbox> {
    const folders = await registry.find(instance);
    if (!folders) throw folderGone();
    const { workspace, shell, connectPort } = await host.open(folders, instance);
    openRoot(workspace)[Symbol.dispose]();
    const context = { tenant: instance.tenant, workspace };
    return {
      root: workspace.root,
      ...hostFiles(workspace),
      glob: (query, signal) => workers.run('glob', query, { ...context, signal }),
      grep: (query, signal) => workers.run('grep', query, { ...context, signal }),
      exec: (request) => shell.exec(request),
      stop: (execId) => shell.stop(execId),
      dial: (execId, line) => shell.dial(execId, line),
      connectPort,
      capture: (trees, { previous, signal }) => workers.run('capture', { previous }, { ...context, signal, trees }),
      unpack: (trees, { signal, tree, replace }) =>
        workers.run('unpack', { tree, replace }, { ...context, signal, trees }),
    };
  }

  async function stopThen(instance: InstanceRef, next: (folders: InstanceFolders) => Promise<void>): Promise<void> {
    const folders = await registry.find(instance);
    if (!folders) return;
    await (await host.open(folders, instance)).shell.stopAll();
    await next(folders);
  }

  return {
    provider,
    shellNotes,
    transactional: false,
    onLocalDisk: true,
    capabilities: { previews: true, terminal: true },
    readyCopies: new HostCopies(registry, workers),
    system: () => describeSystem(host.path),
    checkOptions,
    create: (workspace) =>
      withFileErrors('', () => {
        checkOptions(workspace.options ?? {});
        return registry.create(workspace, () => host.takeSpare?.(workspace.options ?? {}));
      }),
    connect: (instance) => withFileErrors('', () => connect(instance)),
    list: () => registry.list(),
    suspend: (instance) => withFileErrors('', () => stopThen(instance, ({ scratch }) => removeAbandoned(scratch))),
    destroy: (instance) =>
      withFileErrors('', () => stopThen(instance, (folders) => registry.remove(instance, folders))),
    close: () => workers.close(),
  };
}
