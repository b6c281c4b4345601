import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, type TestServer } from './server.ts';

export const SEED = Number(process.env.SEED ?? 20_270_104);

/** Kills and restarts the server after each pause. Rejects if `work` does. */
export async function crashAfterEach(server: TestServer, pauses: number[], work: Promise<unknown>) {
  for (const pause of pauses) {
    // On Postgres, the dead server's leases have to run out before there is work to interrupt.
    const seen = server.model.requests.length;
    await Promise.race([work, eventually(() => server.model.requests.length).toBeGreaterThan(seen + 5)]);
    await sleep(pause);
    await server.crashAndRestart();
  }
}
