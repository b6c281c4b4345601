import type { Logger } from '../../platform/logger.ts';
import type { Chore } from '../../platform/repeat.ts';
import type { Tasks } from '../../platform/tasks.ts';
import { telemetry } from '../../platform/telemetry/index.ts';
import type { Store } from '../../store/store.ts';
import type { ListingCaches } from '../../store/trees/tree-store.ts';
import type { Topic } from '../../store/wakeups.ts';
import type { TenantPolicy } from '../../tenants/policy.ts';
import type { Slots } from '../limits/slots.ts';
import type { Presence } from '../presence.ts';
import { BackgroundCommands } from './background.ts';
import { Captures } from './captures.ts';
import { collectBlobs } from './collect.ts';
import type { Disks } from './disks.ts';
import { ForegroundCommands } from './exec.ts';
import { Files } from './files.ts';
import { IdleTime } from './idle-time.ts';
import { Keeper } from './keeper.ts';
import { Lifecycle } from './lifecycle.ts';
import { Origins, type OriginsOptions } from './origins.ts';
import type { Providers } from './providers.ts';
import { SandboxTime } from './sandbox-time.ts';
import { NamedServices } from './services/services.ts';
import { Supervisors } from './services/supervisors.ts';
import { SetupCaches } from './setup/caches.ts';
import { SetupImages } from './setup/images.ts';
import { Setups } from './setup/setups.ts';
import { Snapshots } from './snapshots.ts';
import { Stopper } from './stopper.ts';
import { Storage } from './storage.ts';
import { Sweep } from './sweep.ts';
import { TerminalHolders } from './terminal-holders.ts';
import { Terminals } from './terminals.ts';
import type { Times } from './times.ts';
import { Trees } from './trees.ts';
import { Unpacks } from './unpacks.ts';
import { Visits } from './visits.ts';
import { Workspaces } from './workspaces.ts';

/** Slow chores start soon, so that a server which is often restarted still does them. */
const FIRST_PASS_MS = 60_000;
const RESTORE_WATCH_MS = 5000;

export interface WorkspaceServicesOptions {
  store: Store;
  providers: Providers;
  policy: TenantPolicy;
  listings: ListingCaches;
  git: OriginsOptions['git'];
  times: Times;
  runner: string;
  presence: Presence;
  disks: Disks;
  tasks: Tasks;
  execSlots: Slots;
  logger: Logger;
}

export type WorkspaceServices = ReturnType<typeof createWorkspaceServices>;

export function createWorkspaceServices(options: WorkspaceServicesOptions) {
  const { store, providers, presence, disks, times } = options;
  const trees = new Trees(store, options.listings);
  const captures = new Captures({ ...options, trees });
  const sandboxTime = new SandboxTime(options);
  const idleTime = new IdleTime(store, times.idleMs);
  const lifecycle = new Lifecycle({ ...options, trees, captures, sandboxTime, idleTime });
  const stopper = new Stopper({ ...options, lifecycle });
  const unpacks = new Unpacks({ ...options, trees, lifecycle });
  const visits: Visits = new Visits({
    ...options,
    sandboxTime,
    idleTime,
    trees,
    captures,
    lifecycle,
    stopper,
    unpacks,
    awaitSetup: (...call) => setups.settle(...call),
    resumeServices: (row) => supervisors.resume(row),
  });
  const origins = new Origins({ ...options, trees });
  const collecting = { graceMs: times.blobGraceMs, treesInUse: (tenant: string) => visits.treesInUse(tenant) };
  const storage = new Storage({ ...options, ...collecting });
  const parts = { ...options, storage, trees, captures, lifecycle, stopper, unpacks, visits, origins };
  const background = new BackgroundCommands(parts);
  const holders = new TerminalHolders(parts);
  const snapshots = new Snapshots(parts);
  const supervisors = new Supervisors({ ...parts, background });
  const setupCaches = new SetupCaches(parts);
  const setupImages = new SetupImages(parts);
  const setups = new Setups({ ...parts, background, supervisors, caches: setupCaches, images: setupImages });
  const workspaces = new Workspaces({ ...parts, background, snapshots, setups });
  const keeper = new Keeper({ ...parts, workspaces });
  const sweep = new Sweep({ ...options, graceMs: times.strayGraceMs });

  const collect = (signal: AbortSignal) => collectBlobs(store, { ...collecting, signal });
  const soon = (everyMs: number) => ({ everyMs, firstAfterMs: Math.min(everyMs, FIRST_PASS_MS) });
  const eachSecondAndOn = (topic: Topic) => ({
    everyMs: 1000,
    wakeBy: (wake: () => void) => store.wakeups.on(topic, wake),
  });
  const chores: Chore[] = [
    { name: 'stop abandoned commands', everyMs: 1000, pass: () => stopper.stopAbandoned() },
    { name: 'attend to background commands', ...eachSecondAndOn('kill'), pass: () => background.attend() },
    { name: 'attend to services', everyMs: 1000, pass: () => supervisors.attend() },
    { name: 'go on with interrupted set-up', everyMs: 1000, pass: () => setups.attend() },
    { name: 'attend to terminals', ...eachSecondAndOn('kill'), pass: () => holders.attend() },
    { name: 'find idle and expired workspaces', ...eachSecondAndOn('evict'), pass: () => keeper.sleepAndExpire() },
    { name: 'keep sandboxes alive', everyMs: times.keepAliveEveryMs, pass: () => keeper.keepAlive() },
    { name: 'meter sandboxes', everyMs: times.meterEveryMs, pass: () => sandboxTime.advanceClocks() },
    { name: 'meter commands', everyMs: times.meterEveryMs, pass: () => sandboxTime.writeCommands() },
    { name: 'sweep for stray sandboxes', ...soon(times.sweepEveryMs), pass: () => sweep.pass() },
    { name: 'collect unused blobs', ...soon(times.collectEveryMs), pass: collect },
    { name: 'drop old results of set-up', ...soon(times.collectEveryMs), pass: () => setupCaches.expire() },
    { name: 'delete unused images', ...soon(times.sweepEveryMs), pass: () => setupImages.deleteUnused() },
    { name: 'drop old repositories', ...soon(times.collectEveryMs), pass: () => origins.sweep() },
  ];
  if (store.shared) {
    chores.push(
      { name: 'watch for a restore', everyMs: RESTORE_WATCH_MS, pass: () => sweep.watchForRestore() },
      { name: 'keep sandboxes in use awake', everyMs: 1000, pass: () => visits.keepAwake() },
      {
        name: 'note which workspaces are on this disk',
        everyMs: times.collectEveryMs,
        afterFailureMs: 1000,
        pass: () => keeper.nameDisk(),
      },
    );
  }
  const gauge = telemetry?.gauge('bulkhead.sandboxes.awake', async () => {
    const counts = await store.upkeep.countAwake();
    return counts.map(({ provider, count }) => [count, { 'bulkhead.sandbox.provider': provider }]);
  });

  return {
    presence,
    disks,
    providers,
    trees,
    lifecycle,
    stopper,
    visits,
    origins,
    workspaces,
    files: new Files(visits, unpacks, storage),
    snapshots,
    foreground: new ForegroundCommands(parts),
    background,
    terminals: new Terminals({ ...parts, holders }),
    setups,
    setupCaches,
    setupImages,
    namedServices: new NamedServices({ ...parts, background, supervisors }),
    sweep,
    storage,
    execSlots: options.execSlots,
    sandboxTime,
    chores,

    /** Ends the work that would otherwise go on by itself. */
    stop(): void {
      setups.stop();
      setupCaches.stop();
      supervisors.stop();
      background.stopAll();
      holders.letGo();
      captures.cancelAll();
      unpacks.stop();
      storage.stop();
      gauge?.[Symbol.dispose]();
    },
  };
}
