import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Replica } from '../support/replicas.ts';
import { ChatClients, Front } from './clients.ts';
import { Cluster } from './cluster.ts';
import type { ChatEvidence, Evidence, Strike } from './evidence.ts';
import { NETWORK_FAULTS, REPLICA_FAULTS, type Fault } from './faults.ts';
import { Dice, planChat, planSlowChat, type PlannedChat } from './plan.ts';

/** After the last fault, this long without a settlement means that the rest is stuck. An endless command takes longer. */
const STUCK_MS = 45_000;
const CLEARING_MS = 30_000;

export interface ChaosOptions {
  seed: number;
  /** At least this many. The run also lasts until each fault has struck. */
  submissions: number;
  /** About how often each fault strikes. */
  rounds: number;
  /** Conversations at a time. */
  clients: number;
  /** Default: all. */
  faults?: string[];
  fenced?: boolean;
  /** Of the real-process providers, `local` and `e2b`. */
  realProviders: string[];
  onStrike?: (strike: Strike, accepted: number) => void;
}

/** Runs the clients and the faults, and gathers what the checker needs. `logs` is what the replicas wrote. */
export async function runChaos(options: ChaosOptions): Promise<Evidence & { logs: string }> {
  await using cluster = new Cluster();
  await cluster.open(options);
  const giveUp = new AbortController();
  setMaxListeners(0, giveUp.signal);
  using _ended = { [Symbol.dispose]: () => giveUp.abort() };
  const urls = cluster.replicas.all.map(cluster.urlOf);
  const front = new Front(urls, giveUp.signal);
  const storm = new Storm(options, cluster, front);
  await storm.rage();
  await storm.calm();

  const leftovers = await lasting(cluster.commands, CLEARING_MS / 3);
  const chats = await inGroups(storm.chats, (chat) => evidenceOf(chat, cluster));
  await inGroups(storm.chats, (chat) => chat.ask('DELETE', chat.path));
  leftovers.push(...(await lasting(() => cluster.sandboxes(), CLEARING_MS)));
  await Promise.all(cluster.replicas.all.map((replica) => cluster.stop(replica, 'SIGTERM')));
  leftovers.push(...(await lasting(cluster.orphans, CLEARING_MS)));
  const logs = cluster.outputs.map(({ stderr }) => stderr).join('');
  return {
    wanted: options.submissions,
    chats,
    strikes: storm.strikes,
    answers: front.answers,
    crashes: [...cluster.crashes],
    leftovers,
    logs,
  };
}

/** Clients and faults at the same time. One lane of faults strikes the processes, and another the network. */
class Storm {
  readonly chats: ChatClients[] = [];
  readonly strikes: Strike[] = [];
  readonly #options: ChaosOptions;
  readonly #cluster: Cluster;
  readonly #front: Front;
  readonly #began = Date.now();
  readonly #work: Promise<unknown>[] = [];
  #planned = { chats: 0, slowChats: 0 };
  #isOver = false;

  constructor(options: ChaosOptions, cluster: Cluster, front: Front) {
    this.#options = options;
    this.#cluster = cluster;
    this.#front = front;
  }

  async rage() {
    for (let n = 0; n < this.#options.clients; n++) this.#keep(this.#client());
    await Promise.all([this.#lane('replicas', REPLICA_FAULTS), this.#lane('network', NETWORK_FAULTS)]);
    this.#isOver = true;
  }

  /** Resolves once the clients have seen all their work settle, or nothing moves any more. */
  async calm() {
    const done = Promise.all(this.#work);
    const progress = () => this.chats.flatMap(({ streams }) => streams.flat()).length;
    for (let seen = -1; seen < progress();) {
      seen = progress();
      if (await Promise.race([done, sleep(STUCK_MS, undefined, { ref: false })])) return;
    }
  }

  get #accepted() {
    return this.chats.reduce((sum, { sent }) => sum + sent.length, 0);
  }

  /** A client fails only when the run gives up on it, and the checker then says what was missing. */
  #keep(work: Promise<unknown>) {
    this.#work.push(work.catch((error: unknown) => this.#front.giveUp.aborted || Promise.reject(error)));
  }

  #open(token: string, plan: PlannedChat) {
    this.chats.push(new ChatClients(this.#front, token, this.#options.seed, plan));
    return this.chats.at(-1)!;
  }

  async #client() {
    const { tokens } = this.#cluster;
    const { seed, realProviders } = this.#options;
    while (!this.#isOver) {
      const number = this.#planned.chats++;
      const chat = this.#open(tokens[number % tokens.length]!, planChat(seed, number, realProviders));
      await chat.begin();
      await chat.finish();
      // From here on they only keep the remaining faults company.
      if (this.#accepted >= this.#options.submissions) await sleep(3000);
    }
  }

  #occupy = (replica: Replica) => {
    const { tokens, urlOf } = this.#cluster;
    const { seed, realProviders } = this.#options;
    return Promise.all(
      ['virtual', 'virtual', 'virtual', ...realProviders].map(async (provider) => {
        const plan = planSlowChat(seed, `slow-${this.#planned.slowChats++}`, provider);
        const chat = this.#open(tokens[0]!, plan);
        await chat.begin(urlOf(replica));
        this.#keep(chat.finish());
        return plan.id;
      }),
    );
  };

  /**
   * Each fault strikes once in a round, and tries again if it found nothing to break. They are spaced by submissions and
   * not by time, so that a slow machine meets no more of them than a fast one.
   */
  async #lane(name: string, all: Record<string, Fault>) {
    const { seed, submissions, rounds, faults: wanted, onStrike } = this.#options;
    const faults = Object.keys(all).filter((fault) => wanted?.includes(fault) ?? true);
    const dice = new Dice(seed, name);
    const scene = { cluster: this.#cluster, dice, occupy: this.#occupy };
    let due = 0;
    for (let round = 0; faults.length > 0; round++) {
      for (const fault of dice.shuffled(faults)) {
        due = Math.min(submissions, due + (submissions * dice.between(1, 19)) / 10 / (rounds * faults.length));
        if (!(await this.#reaches(due)) || (round > 0 && due === submissions)) return;
        for (let tries = 0; tries < 5; tries++) {
          await sleep(dice.between(300, 1500));
          const atMs = Date.now() - this.#began;
          const strike = { fault, atMs, ...(await all[fault]!(scene, dice.pick(this.#cluster.replicas.all))) };
          this.strikes.push(strike);
          onStrike?.(strike, this.#accepted);
          if (strike.takenOver ?? strike.held ?? strike.connections) break;
        }
      }
    }
  }

  /** Waits until this many submissions have been accepted. False if the replicas stop accepting before that. */
  async #reaches(count: number) {
    let last = { accepted: -1, at: 0 };
    while (this.#accepted < count) {
      if (this.#accepted > last.accepted) last = { accepted: this.#accepted, at: Date.now() };
      if (Date.now() - last.at > 3 * STUCK_MS) return false;
      await sleep(100);
    }
    return true;
  }
}

async function evidenceOf(chat: ChatClients, cluster: Cluster): Promise<ChatEvidence> {
  const { id, provider } = chat.plan;
  const [row] = await cluster.query('select tenant, uid, workspace from conversations where id = $1', id);
  const rowsOf = (table: string, order: string) =>
    cluster.query(
      `select * from ${table} where tenant = $1 and conversation = $2 order by ${order}`,
      row?.tenant,
      row?.uid,
    );
  const batches = await rowsOf('log', 'seq');
  const effects = row?.workspace && (await chat.ask('GET', `/v1/workspaces/${row.workspace}/files/effects`));
  return {
    id,
    provider,
    sent: chat.sent,
    streams: chat.streams,
    log: batches.flatMap(({ chunks, extras }) => [...JSON.parse(`[${chunks}]`), ...JSON.parse(`[${extras}]`)]),
    settlementRows: (await rowsOf('settlements', 'submission')).map(({ body }) => JSON.parse(body)),
    history: JSON.parse((await chat.ask('GET', chat.path)) ?? '{"messages": [], "settlements": []}'),
    effects: effects?.split('\n').filter(Boolean) ?? [],
  };
}

/** What `find` still finds after it has had this long to find nothing. */
async function lasting(find: () => string[], ms: number) {
  const deadline = Date.now() + ms;
  while (find().length > 0 && Date.now() < deadline) await sleep(500);
  return find();
}

async function inGroups<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>) {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += 16)
    results.push(...(await Promise.all(items.slice(at, at + 16).map(work))));
  return results;
}
