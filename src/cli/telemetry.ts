import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../control-plane/config.ts';
import { loggerFor } from '../control-plane/logging.ts';
import { joinSdk } from '../platform/telemetry/index.ts';
import { sdkSettings } from '../platform/telemetry/settings.ts';
import { exitSoon } from './terminal.ts';

const FLUSH_MS = 3000;

/** Starts the SDK if a variable asks for an export and the process has none. Dispose of it as the command ends. */
export async function exportTelemetry(config: Config, { scraped = false } = {}): Promise<AsyncDisposable | undefined> {
  const settings = !(await joinSdk(config.env)) && sdkSettings(config.env, { scraped });
  if (!settings) return undefined;
  const flush = (await import('../platform/telemetry/sdk.ts')).startSdk(settings, loggerFor(config));
  await joinSdk(config.env);
  return {
    async [Symbol.asyncDispose]() {
      await Promise.race([flush(), sleep(FLUSH_MS, undefined, { ref: false })]);
      // Or its retries to a collector that is away would keep the process alive.
      exitSoon();
    },
  };
}
