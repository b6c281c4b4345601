import { setTimeout as sleep } from 'node:timers/promises';
import { STOP_GRACE_MS } from '../../agent/tool-call.ts';
import { clock } from '../../platform/clock.ts';
import type { Tasks } from '../../platform/tasks.ts';
import { isErrorOf, type BulkheadError } from '../../protocol/errors.ts';
import { USED_AT_STEP_MS } from '../../store/retention.ts';
import type { WorkspaceRow } from '../../store/schema.ts';
import {
  joinVariables,
  NO_VARIABLES,
  resolveVariables,
  type TenantPolicy,
  type Variables,
} from '../../tenants/policy.ts';
import { cutOff, LEASE_MS } from '../presence.ts';
import { SandboxAsleep, workspaceLost, workspaceRolledBack } from './errors.ts';
import type { IdleTime } from './idle-time.ts';
import type { Connection, SleepOptions } from './lifecycle.ts';
import { checkBoundSecrets, lossOf, specOf, workspaceKey, type Providers } from './providers.ts';
import { SharedTurns } from './shared-turns.ts';
import type { Unpacks } from './unpacks.ts';
import { Visit, type VisitOptions, type VisitServices } from './visit.ts';

const POLL_MS = 50;

export interface VisitsOptions extends VisitServices {
  policy: TenantPolicy;
  providers: Providers;
  tasks: Tasks;
  idleTime: IdleTime;
  unpacks: Unpacks;
  /** Resolves with the row once its set-up has ended. */
  awaitSetup(row: WorkspaceRow, signal: AbortSignal, hasSlot: boolean): Promise<WorkspaceRow>;
  resumeServices(row: WorkspaceRow): Promise<VisitOptions['servicesStarted']>;
}

export interface VisitRequest {
  /** Whether to wait for the workspace's other writers, and keep later ones waiting. */
  takeTurn?: boolean;
  /** The uid of the conversation whose run this is. */
  conversation?: string;
  /** Given to commands, over the workspace's own. Without them, the visit is to run none. */
  variables?: Variables;
  /** A conversation, whose model has to hear of each loss once. The callers of the API together hear of it once too. */
  witness?: Witness;
  /** For a service: it neither wakes the sandbox nor keeps it awake, and throws `SandboxAsleep` if that sleeps. */
  isPassive?: boolean;
  /** For set-up itself, which all others wait for. */
  isSetup?: boolean;
  signal: AbortSignal;
}

export interface Witness {
  /** The time of the last loss that it was told of. */
  lossSeenAt: number;
}

/** For a visit of the server's own, which must not count as telling anyone of a loss. */
export const unwitnessed = (): Witness => ({ lossSeenAt: Infinity });

interface Visitor {
  tenant: string;
  isPassive: boolean;
  evict: AbortController;
  left: PromiseWithResolvers<void>;
  /** The tree that it started from, on a transactional provider. */
  tree?: string;
  /** As far as it knows, on a provider with real processes. */
  awake?: WorkspaceRow;
}

/** Lets callers into workspaces, and knows who is in which. */
export class Visits {
  readonly #options: VisitsOptions;
  readonly #writers: SharedTurns;
  readonly #visitors = new Map<string, Set<Visitor>>();

  constructor(options: VisitsOptions) {
    this.#options = options;
    const { store, presence } = options;
    this.#writers = new SharedTurns('write', store, presence);
    store.wakeups.on('evict', (key) => this.#evictHere(key));
    presence.on('lapse', () => {
      for (const key of this.#visitors.keys()) this.#evictHere(key, cutOff());
    });
  }

  async open(tenant: string, id: string, request: VisitRequest): Promise<Visit> {
    const { takeTurn, variables, witness, isPassive = false, isSetup, signal } = request;
    const { store, lifecycle, policy, providers, presence, tasks } = this.#options;
    const key = workspaceKey({ tenant, id });
    let endTurn = takeTurn ? await this.#writers.here.take(key, signal) : () => {};
    const visitor: Visitor = { tenant, isPassive, evict: new AbortController(), left: Promise.withResolvers() };
    const leave = this.#enter(key, visitor);
    try {
      let found = await lifecycle.get(tenant, id);
      // A conversation's own workspace is spared the two commits of a turn, unless another server is writing to it.
      if (takeTurn && store.shared && (found.conversation !== request.conversation || found.write_holder)) {
        const endHere = endTurn;
        // It ends the turn here too, even if it fails.
        endTurn = () => {};
        endTurn = await this.#writers.extend(found, endHere, signal);
        found = await lifecycle.get(tenant, id);
      }
      await policy.checkProvider(tenant, found.provider);
      if (!isPassive && (found.used_at ?? found.created_at) < clock.now() - USED_AT_STEP_MS)
        await store.forTenant(tenant).retention.noteUse(id);
      const own = variables && (await resolveVariables(policy, tenant, specOf(found).env));
      const joined = own ? joinVariables(own, variables) : NO_VARIABLES;
      if (joined.bound?.length) checkBoundSecrets(await providers.get(found.provider), specOf(found), joined.bound);
      const { row, sandbox } = await this.#connect(found, request).catch(async (error: unknown) => {
        throw isErrorOf(error, 'sandbox_gone') ? await this.#tellLoss(found, witness, error) : error;
      });
      const lostAt = lossOf(row)?.at;
      if (lostAt && (witness ? witness.lossSeenAt < lostAt : !row.loss_told)) throw await this.#tellLoss(row, witness);
      if (row.transactional) visitor.tree = row.instance!;
      else if (!isPassive) visitor.awake = row;
      await this.#options.unpacks.settle({ row, sandbox }, signal);
      const servicesStarted = isPassive || isSetup ? undefined : await this.#options.resumeServices(row);
      if (!presence.verify()) throw cutOff();
      return new Visit(this.#options, {
        row,
        sandbox,
        variables: joined,
        evicted: visitor.evict.signal,
        onGone: () => lifecycle.noteLoss(row).then(() => this.#tellLoss(row, witness)),
        servicesStarted,
        endTurn,
        onEnd() {
          leave();
          if (row.transactional) return;
          if (!isPassive) tasks.start('note the use of a workspace', key, () => lifecycle.postponeSleep(row));
          const mayHaveSlept =
            store.shared || isPassive || visitor.evict.signal.aborted || row.sleep_at! <= clock.now();
          if (mayHaveSlept) tasks.start('confirm that a sandbox sleeps', key, () => lifecycle.confirmSleep(row));
        },
      });
    } catch (error) {
      endTurn();
      leave();
      throw error;
    }
  }

  isVisited(row: WorkspaceRow): boolean {
    return [...(this.#visitors.get(workspaceKey(row)) ?? [])].some(({ isPassive }) => !isPassive);
  }

  /** Stops the commands that run in a workspace, for whichever server. */
  evict(row: WorkspaceRow): void {
    this.#evictHere(workspaceKey(row));
    this.#options.store.wakeups.send('evict', workspaceKey(row));
  }

  /** Other servers cannot see who is in a workspace here, and go by its time to sleep. */
  async keepAwake(): Promise<void> {
    const visitors = [...this.#visitors.values()].flatMap((inside) => [...inside]);
    const due = visitors.filter(
      ({ awake, evict }) => awake && !evict.signal.aborted && awake.sleep_at! < clock.now() + LEASE_MS,
    );
    await Promise.all(
      due.map(async (visitor) => {
        visitor.awake = { ...visitor.awake!, sleep_at: await this.#options.idleTime.restart(visitor.awake!) };
      }),
    );
  }

  /** Stops the commands that run for a tenant on this server. Returns whether anyone was still in its workspaces. */
  evictTenant(tenant: string): boolean {
    const visitors = this.#visitorsOf(tenant);
    for (const { evict } of visitors) evict.abort();
    return visitors.length > 0;
  }

  /** Gives commands a moment to stop first, so that the files are not saved half written. */
  async evictAndSleep(row: WorkspaceRow, options?: SleepOptions): Promise<void> {
    const leaving = [...(this.#visitors.get(workspaceKey(row)) ?? [])].map(({ left }) => left.promise);
    this.evict(row);
    const stopped = Promise.all([...leaving, this.#commandsEnd(row)]);
    await Promise.race([stopped, sleep(STOP_GRACE_MS, undefined, { ref: false })]);
    this.#evictHere(workspaceKey(row));
    await this.#options.lifecycle.sleep(row, options);
  }

  /** Trees that visits under way have started from. */
  treesInUse(tenant: string): string[] {
    return this.#visitorsOf(tenant).flatMap(({ tree }) => tree ?? []);
  }

  async #connect(found: WorkspaceRow, { isPassive, isSetup, variables, signal }: VisitRequest): Promise<Connection> {
    const { lifecycle } = this.#options;
    if (isPassive) return (await lifecycle.connectIfAwake(found)) ?? Promise.reject(new SandboxAsleep());
    // Set-up can become due again meanwhile, when a sandbox is lost.
    for (let row = found; ;) {
      if (row.setup_due && !isSetup) row = await this.#options.awaitSetup(row, signal, variables !== undefined);
      const connection = await lifecycle.connect(row, signal);
      if (!connection.row.setup_due || isSetup) return connection;
      row = connection.row;
    }
  }

  #evictHere(key: string, reason?: BulkheadError): void {
    for (const { evict } of this.#visitors.get(key) ?? []) evict.abort(reason);
  }

  /** Those of other servers. */
  async #commandsEnd({ tenant, id }: WorkspaceRow): Promise<void> {
    const { store } = this.#options;
    const deadline = performance.now() + STOP_GRACE_MS;
    while (store.shared && performance.now() < deadline && (await store.upkeep.hasExecs(tenant, id)))
      await sleep(POLL_MS);
  }

  #visitorsOf(tenant: string): Visitor[] {
    return [...this.#visitors.values()].flatMap((inside) => [...inside].filter((visitor) => visitor.tenant === tenant));
  }

  async #tellLoss(seen: WorkspaceRow, witness: Witness | undefined, cause?: BulkheadError): Promise<BulkheadError> {
    const { lifecycle } = this.#options;
    const row = await (witness ? lifecycle.get(seen.tenant, seen.id) : lifecycle.update(seen, { loss_told: 1 }));
    const loss = lossOf(row);
    // A sandbox that vanished while it was being filled took nothing with it.
    if (!loss) return row.state !== 'lost' && cause ? cause : workspaceLost();
    if (witness) witness.lossSeenAt = loss.at;
    return workspaceRolledBack(loss);
  }

  #enter(key: string, visitor: Visitor): () => void {
    const inside = this.#visitors.get(key) ?? new Set();
    this.#visitors.set(key, inside.add(visitor));
    return () => {
      visitor.left.resolve();
      if (inside.delete(visitor) && inside.size === 0) this.#visitors.delete(key);
    };
  }
}
