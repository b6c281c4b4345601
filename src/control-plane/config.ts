import { join, resolve } from 'node:path';
import { z } from 'zod';
import { queryNumber, validate } from '../protocol/common.ts';
import { readAppConfig } from '../review/app/config.ts';
import { DEFAULT_OVERLOAD_MS } from '../runtime/limits/overload.ts';
import { DEFAULT_TIMES } from '../runtime/workspaces/times.ts';
import { readBucketConfig } from './bucket-config.ts';

export type Env = Readonly<Record<string, string | undefined>>;

const MAX_TIMER_MS = 2 ** 31 - 1;
const milliseconds = (fallback: number, min = 1, max = MAX_TIMER_MS) => queryNumber(min, max).default(fallback);

export const Port = queryNumber(0, 65_535);

const PostgresUrl = z.string().regex(/^postgres(ql)?:\/\//, 'must start with postgres://');

const Settings = z.object({
  PORT: Port.default(7700),
  BULKHEAD_HOST: z.string().default('127.0.0.1'),
  BULKHEAD_DATA_DIR: z.string().default(join('.bulkhead', 'data')),
  BULKHEAD_DATABASE_URL: PostgresUrl.optional(),
  BULKHEAD_DATABASE_DIRECT_URL: PostgresUrl.optional(),
  BULKHEAD_DATABASE_POOL: queryNumber(2, 1000).default(10),
  BULKHEAD_MASTER_KEY: z.string().optional(),
  BULKHEAD_NEXT_MASTER_KEY: z.string().optional(),
  BULKHEAD_CORS_ORIGINS: z.string().default(''),
  BULKHEAD_ALLOW_LOCAL: z.stringbool().default(false),
  BULKHEAD_LOCAL_ROOT: z.string().optional(),
  BULKHEAD_RETIRED_DISKS: z.string().default(''),
  BULKHEAD_AGENTS: z.string().optional(),
  BULKHEAD_CONNECTORS: z.string().default(''),
  BULKHEAD_ALLOW_PRIVATE_HOSTS: z.string().default(''),
  BULKHEAD_LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error', 'silent']))
    .default('info'),
  BULKHEAD_DRAIN_MS: milliseconds(20_000, 0),
  BULKHEAD_OVERLOAD_MS: milliseconds(DEFAULT_OVERLOAD_MS),
  BULKHEAD_IDLE_MS: milliseconds(DEFAULT_TIMES.idleMs),
  // A vendor's timeout is put off by ten minutes at the least.
  BULKHEAD_KEEP_ALIVE_EVERY_MS: milliseconds(DEFAULT_TIMES.keepAliveEveryMs, 1, 5 * 60_000),
  BULKHEAD_BACK_UP_EVERY_MS: milliseconds(DEFAULT_TIMES.backUpEveryMs),
  BULKHEAD_METER_EVERY_MS: milliseconds(DEFAULT_TIMES.meterEveryMs),
  BULKHEAD_SWEEP_EVERY_MS: milliseconds(DEFAULT_TIMES.sweepEveryMs),
  BULKHEAD_STRAY_GRACE_MS: milliseconds(DEFAULT_TIMES.strayGraceMs, 0),
});

export interface Overrides {
  port?: number;
  host?: string;
  dataDir?: string;
  agents?: string;
}

export type Config = ReturnType<typeof readConfig>;

/** A blank variable counts as unset. */
export function readConfig(env: Env, overrides: Overrides = {}) {
  const given = Object.entries(env).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()]] : []));
  const settings = validate(Settings, Object.fromEntries(given), 'setting');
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
    corsOrigins: settings.BULKHEAD_CORS_ORIGINS.split(/[\s,]+/).filter(Boolean),
    allowLocal: settings.BULKHEAD_ALLOW_LOCAL,
    localRoot: resolve(settings.BULKHEAD_LOCAL_ROOT ?? join(dataDir, 'workspaces')),
    retiredDisks: settings.BULKHEAD_RETIRED_DISKS.split(/[\s,]+/).filter(Boolean),
    /** The paths of the operator's connector modules. */
    connectors: settings.BULKHEAD_CONNECTORS.split(/\s*,\s*/).filter(Boolean),
    allowPrivateHosts: settings.BULKHEAD_ALLOW_PRIVATE_HOSTS.split(/[\s,]+/).filter(Boolean),
    bucket: readBucketConfig(Object.fromEntries(given)),
    githubApp: readAppConfig(Object.fromEntries(given)),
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
