import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Connector } from '../../connectors/connector.ts';
import { findProgram } from '../../platform/programs.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { removeTree } from '../files/remove.ts';
import { hostConnector } from '../host-connector.ts';
import { Registry, type InstanceFolders } from '../registry.ts';
import { jailDial } from './dial.ts';
import { Jail, type JailLimits } from './jail.ts';
import { INSIDE, JAIL_PATH, pathWith } from './layout.ts';
import type { GateOptions } from './network/gate.ts';
import { Gates } from './network/gates.ts';
import { RefusalLog } from './network/refusals.ts';
import { networkNotes } from './network/settings.ts';
import { SYSTEM_CALLS } from './scripts.ts';
import { jailShell } from './shell.ts';
import { SpareJail } from './spare.ts';

export { toolchainFault } from './layout.ts';

export interface JailOptions {
  /** As for `local`, with which it can be shared. No jail sees it. */
  root: string;
  installation: string;
  /** Host paths that no jail may see, even if they lie under a system folder. */
  hidden: string[];
  /** Host folders that every jail sees read-only, with their `bin` on its PATH. `toolchainFault` checks them. */
  toolchains?: string[];
  /** Without it, no jail has a network. */
  network?: GateOptions;
  limits?: Partial<JailLimits>;
  /** Whether to keep a jail ready for the next workspace. */
  keepSpare?: boolean;
  /** For jails that no later server would find. */
  endsWithServer?: boolean;
}

const MIB = 1024 * 1024;
const GIB = 1024 * MIB;
const DEFAULT_LIMITS: JailLimits = { memoryBytes: 2 * GIB, processes: 512, fileBytes: 4 * GIB, tmpBytes: GIB / 2 };
/** The supervisor needs some too. */
const MIN_MEMORY_MB = 64;

/** Takes root's place, for root owns the system's files and has no limit on processes. No distribution assigns this id. */
const UNPRIVILEGED_ID = 65533;

const UNSUPPORTED = 'A jail needs Linux on x64, arm64 or riscv64.';

/** Runs commands under bubblewrap. Where that cannot work they are refused; `probeJail` finds out beforehand. */
export function createJailConnector(options: JailOptions): Connector {
  const { root, installation, hidden, toolchains = [], limits: chosen, keepSpare, endsWithServer = false } = options;
  const user = process.geteuid?.() === 0 ? UNPRIVILEGED_ID : undefined;
  const owner = user === undefined ? undefined : { uid: user, gid: user };
  const limits = { ...DEFAULT_LIMITS, ...chosen };
  for (const [name, value] of Object.entries(limits)) {
    if (Number.isSafeInteger(value) && value > 0) continue;
    throw new BulkheadError('invalid_request', `The jail's limit ${name} must be a whole number above 0.`);
  }
  const maxMemoryMb = Math.floor(limits.memoryBytes / MIB);
  const registry = new Registry({ root, installation, provider: 'jail', makesFolders: true, owner });

  function jailOf(folders: InstanceFolders, memoryMb = Infinity): Jail {
    if (!SYSTEM_CALLS) throw new BulkheadError('provider_unavailable', UNSUPPORTED);
    const memoryBytes = Math.min(memoryMb * MIB, limits.memoryBytes);
    return new Jail(folders, {
      calls: SYSTEM_CALLS,
      hidden: [root, ...hidden],
      toolchains,
      limits: { ...limits, memoryBytes },
      user,
      endsWithServer,
    });
  }

  const spare = keepSpare ? new SpareJail(registry, jailOf) : undefined;
  const gates = options.network && new Gates(registry, options.network);
  const path = pathWith(toolchains);
  const connector = hostConnector({
    provider: 'jail',
    shellNotes: `Only ${INSIDE.workspace}, the home folder and /tmp can be written to.`,
    registry,
    path,
    takeSpare: ({ memoryMb }) => (memoryMb === undefined ? spare?.take() : undefined),
    faults: ({ network, memoryMb = 0 }) => ({
      network: !gates && network !== 'none' && 'has no network',
      bindSecrets: false,
      memoryMb:
        (memoryMb < MIN_MEMORY_MB || memoryMb > maxMemoryMb) && `takes ${MIN_MEMORY_MB} to ${maxMemoryMb} for memoryMb`,
    }),
    open(folders, instance) {
      const workspace = { hostPath: folders.workspace, root: INSIDE.workspace, scratch: folders.scratch, owner };
      const jail = jailOf(folders, instance.options?.memoryMb);
      const offline = jailShell(jail, workspace, SYSTEM_CALLS!, path);
      const shell = gates?.connect(offline, instance, folders) ?? offline;
      return { workspace, shell, connectPort: (port, signal) => jailDial(jail, port, signal) };
    },
  });
  return {
    ...connector,
    networkNotes,
    usesEgress: true,
    bindingFault: () => false,
    async refusals(instance) {
      const folders = await registry.find(instance);
      return folders ? new RefusalLog(folders.scratch).read() : [];
    },
    close: () => connector.close().finally(() => Promise.all([spare?.close(), gates?.close()])),
  };
}

/** Runs a command in a jail of its own. Returns why that failed, for the operator, or undefined if it worked. */
export async function probeJail(): Promise<string | undefined> {
  if (!SYSTEM_CALLS) return UNSUPPORTED;
  try {
    await tryJail();
    return undefined;
  } catch (error) {
    const { message, cause } = error as Error;
    const reported = cause instanceof Error ? cause.message : message;
    // Where the jail's user may not enter some folder on the PATH, a missing program is reported as a forbidden one.
    const fault = findProgram('bwrap', process.env.PATH ?? JAIL_PATH) ? reported : 'bwrap is not on the PATH.';
    return `A jail needs bash, perl, bubblewrap 0.8 or later, and user namespaces. Starting one failed: ${fault}`;
  }
}

async function tryJail(): Promise<void> {
  await using cleanUp = new AsyncDisposableStack();
  const root = cleanUp.adopt(await mkdtemp(join(tmpdir(), 'bulkhead-probe-')), removeTree);
  const connector = createJailConnector({ root, installation: 'probe', hidden: [], endsWithServer: true });
  cleanUp.defer(() => connector.close());
  const workspace = { tenant: 'probe', workspaceId: 'probe' };
  const instance = { ...workspace, instanceId: await connector.create(workspace) };
  cleanUp.defer(() => connector.destroy(instance));
  const sandbox = await connector.connect(instance);
  const { end, exitCode } = await sandbox.exec({
    id: 'probe',
    command: 'touch probe',
    timeoutMs: 15_000,
    signal: new AbortController().signal,
    onOutput: () => {},
  });
  if (exitCode !== 0) throw new Error(`its first command did not succeed (${exitCode ?? end}).`);
}
