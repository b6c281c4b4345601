import { join, resolve } from 'node:path';
import { validate } from '../protocol/common.ts';
import { readAppConfig } from '../review/app/config.ts';
import { DEFAULT_TIMES } from '../runtime/workspaces/times.ts';
import { readBucketConfig } from './bucket-config.ts';
import { Settings } from './settings.ts';

export type Env = Readonly<Record<string, string | undefined>>;

export interface Overrides {
  port?: number;
  host?: string;
  dataDir?: string;
  agents?: string;
}

export type Config = ReturnType<typeof readConfig>;

/** A blank variable counts as unset. */
export function readConfig(env: Env, overrides: Overrides = {}) {
  const given: Record<string, string> = Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()]] : [])),
  );
  const settings = validate(Settings, given, 'setting');
  const dataDir = resolve(overrides.dataDir ?? settings.BULKHEAD_DATA_DIR);
  return {
    /** A copy, for the layers that have settings of their own. */
    env: { ...env } as Env,
    port: overrides.port ?? settings.PORT,
    host: overrides.host ?? settings.BULKHEAD_HOST,
    dataDir,
    /** The folder or file of the operator's agents and workflows. */
    agents: overrides.agents ?? settings.BULKHEAD_AGENTS,
    databaseUrl: settings.BULKHEAD_DATABASE_URL,
    postgres: { directUrl: settings.BULKHEAD_DATABASE_DIRECT_URL, poolSize: settings.BULKHEAD_DATABASE_POOL },
    masterKey: settings.BULKHEAD_MASTER_KEY,
    nextMasterKey: settings.BULKHEAD_NEXT_MASTER_KEY,
    corsOrigins: settings.BULKHEAD_CORS_ORIGINS,
    previewUrl: settings.BULKHEAD_PREVIEW_URL,
    allowLocal: settings.BULKHEAD_ALLOW_LOCAL,
    localRoot: resolve(settings.BULKHEAD_LOCAL_ROOT ?? join(dataDir, 'workspaces')),
    toolchains: settings.BULKHEAD_JAIL_TOOLCHAINS.map((folder) => resolve(folder)),
    hostLists: settings.BULKHEAD_HOST_LISTS,
    retiredDisks: settings.BULKHEAD_RETIRED_DISKS,
    /** The paths of the operator's connector modules. */
    connectors: settings.BULKHEAD_CONNECTORS,
    channels: settings.BULKHEAD_CHANNELS,
    allowPrivateHosts: settings.BULKHEAD_ALLOW_PRIVATE_HOSTS,
    bucket: readBucketConfig(given),
    githubApp: readAppConfig(given),
    logLevel: settings.BULKHEAD_LOG_LEVEL,
    drainMs: settings.BULKHEAD_DRAIN_MS,
    overloadMs: settings.BULKHEAD_OVERLOAD_MS,
    times: {
      ...DEFAULT_TIMES,
      idleMs: settings.BULKHEAD_IDLE_MS,
      keepAliveEveryMs: settings.BULKHEAD_KEEP_ALIVE_EVERY_MS,
      backUpEveryMs: settings.BULKHEAD_BACK_UP_EVERY_MS,
      meterEveryMs: settings.BULKHEAD_METER_EVERY_MS,
      sweepEveryMs: settings.BULKHEAD_SWEEP_EVERY_MS,
      strayGraceMs: settings.BULKHEAD_STRAY_GRACE_MS,
    },
  };
}
