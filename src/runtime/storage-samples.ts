import { setImmediate as nextTurn } from 'node:timers/promises';
import { clock } from '../platform/clock.ts';
import { startOfHour } from '../platform/periods.ts';
import type { Chore } from '../platform/repeat.ts';
import type { Store } from '../store/store.ts';

/** Meters what each tenant stores, once in each hour. Every server does so, and the first sample stands. */
export function sampleStorage(store: Store, everyMs: number): Chore {
  let sampled = 0;

  async function pass(signal: AbortSignal): Promise<void> {
    const at = startOfHour(clock.now());
    if (at === sampled) return;
    for await (const { id, state } of store.tenants.all()) {
      // SQLite would not let anything else run.
      await nextTurn(undefined, { signal });
      const { totals, usage } = store.forTenant(id);
      const { bytes } = await totals.read();
      if (bytes > 0 && state !== 'deleting')
        await usage.addSample({ at, subject: { payer: 'operator' }, amounts: { storage_byte_hours: bytes } });
    }
    sampled = at;
  }

  return { name: 'meter storage', everyMs, pass };
}
