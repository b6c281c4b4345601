import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { startOnLoopback } from '../contract/remote-fixture.ts';
import { startE2bEmulator } from '../emulators/e2b/index.ts';
import type { Emulator } from '../emulators/shared/cloud.ts';
import { startPostgres, type PostgresServer } from '../support/postgres-server.ts';
import { Replicas, type Replica } from '../support/replicas.ts';
import { TcpProxy } from '../support/tcp-proxy.ts';
import { closeSurely } from './close-surely.ts';
import { sleepTag } from './plan.ts';
import { descendantsOf, listProcesses, type Process } from '../support/processes.ts';

const TENANTS = 3;

/** Far shorter than the defaults, so that a run sees sandboxes sleep and strays swept. */
const TIMES = {
  BULKHEAD_DRAIN_MS: '1000',
  BULKHEAD_IDLE_MS: '30000',
  BULKHEAD_SWEEP_EVERY_MS: '5000',
  BULKHEAD_STRAY_GRACE_MS: '5000',
};

/** Three replicas, a Postgres that flushes, and E2B's emulator. A proxy stands on each side of each replica. */
export class Cluster implements AsyncDisposable {
  readonly replicas = new Replicas();
  readonly doors = new Map<Replica, TcpProxy>();
  readonly tokens: string[] = [];
  readonly crashes: string[] = [];
  /** What each process of a replica wrote to stderr. */
  readonly outputs: { stderr: string }[] = [];
  postgres!: PostgresServer;
  readonly #cleanUp = new AsyncDisposableStack();
  readonly #offspring: Process[] = [];
  readonly #toldToStop = new WeakSet<object>();
  #vendor!: Emulator;
  #pool!: pg.Pool;

  async open({ fenced = true, realProviders }: { fenced?: boolean; realProviders: string[] }) {
    this.postgres = this.#cleanUp.use(await startPostgres());
    this.#pool = new pg.Pool({ connectionString: this.postgres.url }).on('error', () => {});
    this.#cleanUp.defer(() => this.#pool.end());
    this.#vendor = this.#cleanUp.adopt(await startOnLoopback(startE2bEmulator), (vendor) => vendor.close());
    const hook = !fenced && { NODE_OPTIONS: `--import=${import.meta.resolve('./unfenced.js')}` };
    const key = realProviders.includes('e2b') && this.#vendor.credentials('operator');
    const env = { ...TIMES, ...this.#vendor.settings, ...key, ...hook };
    closeSurely(this.replicas, this.#cleanUp);
    await this.replicas.open(3, { databaseUrl: this.postgres.url, env });
    for (const replica of this.replicas.all) {
      this.doors.set(
        replica,
        this.#cleanUp.adopt(await new TcpProxy(replica.url).open(), (door) => door.close()),
      );
      this.#watch(replica);
    }
    const providers = ['virtual', ...realProviders];
    for (let n = 0; n < TENANTS; n++) {
      // One has to queue for its slots, so that the line is among what fails.
      const limits = n === 1 ? { concurrentRuns: 4 } : {};
      const tenant = await this.replicas.all[0]!.tenant({ providers, operatorProviders: ['e2b'], limits });
      for (const provider of providers) await tenant.agent(provider, { sandbox: { provider }, maxAttempts: 100 });
      this.tokens.push(tenant.token);
    }
  }

  urlOf = (replica: Replica) => new URL(this.doors.get(replica)!.url).origin;

  /** Waits for Postgres, if it is away. */
  async query(text: string, ...values: unknown[]) {
    for (let tries = 1; ; tries++) {
      try {
        return (await this.#pool.query(text, values)).rows;
      } catch (error) {
        if (tries === 600) throw error;
        await sleep(100);
      }
    }
  }

  stop(replica: Replica, signal: NodeJS.Signals) {
    const { child } = replica.process;
    this.#toldToStop.add(child);
    this.#offspring.push(...descendantsOf(child.pid!));
    return replica.stop(signal);
  }

  /** As a supervisor would, since a replica does not start while its database is away. */
  async start(replica: Replica) {
    for (let tries = 1; ; tries++) {
      try {
        await replica.start();
        return this.#watch(replica);
      } catch (error) {
        if (tries === 60) throw error;
        await sleep(500);
      }
    }
  }

  /** Commands that still run. There should be none once every submission has settled. */
  commands = () => describe(listProcesses().filter(({ command }) => command.includes(sleepTag)));

  /** As the vendor and the disk know them. There should be none once every conversation has been deleted. */
  sandboxes() {
    const root = this.replicas.all[0]!.localRoot;
    return [
      ...this.#vendor.cloud.sandboxes().map(({ tags }) => `a sandbox at the vendor: ${JSON.stringify(tags)}`),
      ...readdirSync(root, { recursive: true, encoding: 'utf8' })
        .filter((path) => path.includes('ws_'))
        .map((path) => `a sandbox's file: ${join(root, path)}`),
    ];
  }

  /** What the replicas had started when they were stopped. There should be none once all are. */
  orphans = () =>
    describe(
      listProcesses().filter(({ pid, startedAt }) =>
        this.#offspring.some((known) => known.pid === pid && known.startedAt === startedAt),
      ),
    );

  [Symbol.asyncDispose]() {
    return this.#cleanUp.disposeAsync();
  }

  #watch({ process: { child, output } }: Replica) {
    this.outputs.push(output);
    child.once('exit', (code, signal) => {
      if (this.#toldToStop.has(child) && (code === 0 || signal === 'SIGKILL')) return;
      this.crashes.push(`a replica ended with ${code ?? signal}: ${output.stderr.slice(-2000)}`);
    });
  }
}

const describe = (processes: Process[]) =>
  processes.map(({ pid, command }) => `process ${pid}: ${command.slice(0, 200)}`);
