import {
  ExperimentalOutboundPolicy,
  Probe,
  type Image,
  type ModalClient,
  type Sandbox,
  type SandboxCreateParams,
} from 'modal';
import type { SandboxRecord, SandboxSpec, Tags } from '../remote/driver.ts';
import { NAME_TAG } from '../remote/identity.ts';
import { splitAllowList } from '../remote/network.ts';
import { inBatches } from './batches.ts';
import { ifMissing } from './errors.ts';

const DEFAULT_IMAGE = 'node:24-bookworm';
/** The most that Modal allows. It cannot be extended later. */
export const LIFETIME_MS = 24 * 60 * 60_000;
const APP = 'bulkhead';
const STARTED_TAG = 'bulkhead-started';
/** The sandbox ends when this does, so it has to outlast a `pkill sleep`. */
const MAIN_PROCESS = ['sh', '-c', 'while :; do sleep 86400; done'];

/** The newest of the Modal sandboxes that have had a name. Only one at a time can be running. */
export interface Latest {
  sandbox: Sandbox;
  running: boolean;
}

export async function latest(client: ModalClient, name: string): Promise<Latest | undefined> {
  try {
    const sandbox = await client.sandboxes.fromName(APP, name, { includeTerminated: true });
    return { sandbox, running: (await sandbox.poll()) === null };
  } catch (error) {
    return ifMissing(error);
  }
}

/** Starts a sandbox from a snapshot, or else from the workspace's image. */
export async function start(client: ModalClient, spec: SandboxSpec, snapshot?: Image): Promise<Sandbox> {
  const { image = DEFAULT_IMAGE, cpus, memoryMb, region, network, bindSecrets } = spec.options;
  const app = await client.apps.fromName(APP, { createIfMissing: true });
  // Only from a registry: by Modal's own ids and names, a tenant could ask for another's snapshot.
  const source = snapshot ?? client.images.fromRegistry(image).dockerfileCommands(['ENTRYPOINT []']);
  return client.sandboxes.create(app, source, {
    name: spec.name,
    tags: { ...spec.tags, [STARTED_TAG]: String(Date.now()) },
    command: MAIN_PROCESS,
    // Without one, a wait can fail with "Sandbox does not have a readiness probe configured".
    readinessProbe: Probe.withExec(['sh', '-c', ':']),
    timeoutMs: LIFETIME_MS,
    // Modal documents exit snapshots for this runtime only.
    runtime: 'gvisor',
    experimentalOptions: { enable_exit_snapshot: true },
    cpu: cpus,
    cpuLimit: cpus,
    memoryMiB: memoryMb,
    memoryLimitMiB: memoryMb,
    regions: region ? [region] : undefined,
    ...networkParams(network),
    // Only a sandbox that starts with a policy can be given another.
    ...(bindSecrets && network === 'all' && { experimentalOutboundPolicy: new ExperimentalOutboundPolicy() }),
  });
}

function networkParams(network: SandboxSpec['options']['network']): SandboxCreateParams {
  if (typeof network === 'string') return { blockNetwork: network === 'none' };
  const { blocks, domains } = splitAllowList(network.allow);
  return { outboundCidrAllowlist: blocks, outboundDomainAllowlist: domains };
}

export function runningRecord(name: string, { [STARTED_TAG]: started, ...tags }: Tags): SandboxRecord {
  return { id: name, tags, awake: true, createdAt: Number(started) };
}

export async function listRunning(client: ModalClient, key: string, value: string): Promise<SandboxRecord[]> {
  const app = await client.apps.fromName(APP).catch(ifMissing);
  if (!app) return [];
  const sandboxes = await Array.fromAsync(client.sandboxes.list({ appId: app.appId, tags: { [key]: value } }));
  const tagged = await inBatches(sandboxes, (sandbox) => sandbox.getTags().catch(ifMissing));
  return tagged.flatMap((tags) => (tags?.[NAME_TAG] ? runningRecord(tags[NAME_TAG], tags) : []));
}
