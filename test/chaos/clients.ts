// Clients as a careful customer would write them, on plain `fetch`.
import { setTimeout as sleep } from 'node:timers/promises';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { script } from '../support/scripted-model.ts';
import type { Sent, WireObject } from './evidence.ts';
import { Dice, type PlannedChat, type PlannedMessage } from './plan.ts';

/** A frozen replica accepts connections and never answers. */
const PATIENCE_MS = 4000;
const RETRY_MS = { first: 50, most: 1000 };

/** The replicas, as a load balancer with no health checks would offer them. */
export class Front {
  readonly urls: string[];
  readonly answers: Record<string, number> = {};
  /** Ends every client, for a run that has got stuck. */
  readonly giveUp: AbortSignal;

  constructor(urls: string[], giveUp: AbortSignal) {
    this.urls = urls;
    this.giveUp = giveUp;
  }

  /** Repeats a request, each time at the replica that `choose` names, until `read` has got through its answer. */
  async persist<Result>(
    choose: () => string,
    request: () => RequestInit & { path: string; patienceMs?: number; fine?: number[] },
    read: (response: Response) => Promise<Result>,
  ): Promise<Result> {
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(2 * pauseMs, RETRY_MS.most)) {
      const { path, patienceMs = PATIENCE_MS, fine = [], ...init } = request();
      const signal = AbortSignal.any([this.giveUp, AbortSignal.timeout(patienceMs)]);
      const response = await fetch(choose() + path, { ...init, signal }).catch(() => undefined);
      try {
        if (response?.ok || fine.includes(response?.status ?? 0)) return await read(response!);
        const refusal = response && ![429, 503].includes(response.status) ? ` ${await response.text()}` : '';
        this.#note(response ? `${response.status}${refusal}` : 'none');
        await response?.body?.cancel();
      } catch {
        // The answer broke off, and `request` says what is still wanted.
      }
      await sleep(pauseMs, undefined, { signal: this.giveUp });
    }
  }

  #note(answer: string) {
    this.answers[answer] = (this.answers[answer] ?? 0) + 1;
  }
}

/** One conversation's clients: one that sends, and two that follow. */
export class ChatClients {
  readonly plan: PlannedChat;
  readonly sent: Sent[] = [];
  readonly streams: WireObject[][] = [];
  readonly #front: Front;
  readonly #headers: Record<string, string>;
  readonly #seed: number;
  readonly #dice: Dice;
  readonly #settled = new Map<string, PromiseWithResolvers<void>>();
  #abortWasSent = false;

  constructor(front: Front, token: string, seed: number, plan: PlannedChat) {
    this.plan = plan;
    this.#front = front;
    this.#headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    this.#seed = seed;
    this.#dice = new Dice(seed, plan.id, 'sender');
  }

  get path() {
    return `/v1/agents/${this.plan.provider}/${this.plan.id}`;
  }

  /** Sends the first message, to one replica if `url` names it. */
  async begin(url?: string) {
    await this.#send(this.plan.messages[0]!, url);
  }

  /** Call after `begin`. Resolves once both followers have seen the last settlement. */
  async finish() {
    await Promise.all([this.#follow('sse'), this.#follow('long-poll'), this.#converse()]);
  }

  /** Resolves with the body, or with undefined for a 404. */
  ask(method: string, path: string): Promise<string | undefined> {
    return this.#front.persist(
      () => this.#dice.pick(this.#front.urls),
      () => ({ method, path, headers: this.#headers, fine: [404], patienceMs: 60_000 }),
      (response) => response.text().then((text) => (response.ok ? text : undefined)),
    );
  }

  async #converse() {
    for (const [n, message] of this.plan.messages.entries()) {
      if (n > 0) await this.#send(message);
      if (message.abortAfterMs !== undefined) {
        await sleep(message.abortAfterMs);
        this.#abortWasSent = true;
        await this.#post(`${this.path}/abort`);
      }
      const sent = this.sent[n]!;
      const settled = this.#settlementOf(sent.receipts[0]!).promise;
      void settled.then(() => (sent.mayBeAborted = this.#abortWasSent));
      if (!message.hurried) await settled;
    }
  }

  async #send({ key, steps, script: replies, twice }: PlannedMessage, url?: string) {
    const body = JSON.stringify({ kind: 'user', body: script(replies), idempotencyKey: key });
    const receipts = await Promise.all(Array.from({ length: twice ? 2 : 1 }, () => this.#post(this.path, body, url)));
    this.sent.push({ key, steps, receipts: receipts.map(({ submissionId }) => submissionId), mayBeAborted: false });
  }

  #post(path: string, body?: string, url?: string) {
    return this.#front.persist(
      () => url ?? this.#dice.pick(this.#front.urls),
      () => ({ method: 'POST', path, body, headers: this.#headers }),
      (response) => response.json() as Promise<WireObject>,
    );
  }

  #settlementOf(submissionId: string) {
    if (!this.#settled.has(submissionId)) this.#settled.set(submissionId, Promise.withResolvers());
    return this.#settled.get(submissionId)!;
  }

  /** Hangs up at random moments, and resumes at any replica. It drops no repeated chunk, so the checker would see one. */
  async #follow(live: 'sse' | 'long-poll') {
    const dice = new Dice(this.#seed, this.plan.id, live);
    const stream: WireObject[] = [];
    this.streams.push(stream);
    let offset = '-1';
    let unsettled = this.plan.messages.length;
    const take = (chunks: WireObject[], next: string) => {
      offset = next;
      for (const chunk of chunks) {
        if (chunk.position?.batch > 0) stream.push(chunk);
        if (chunk.type !== 'submission-settled') continue;
        this.#settlementOf(chunk.submissionId).resolve();
        unsettled--;
      }
    };
    async function readEvents({ body }: Response) {
      let unconfirmed: WireObject[] = [];
      for await (const { event, data } of body!
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())) {
        if (event === 'data') unconfirmed = JSON.parse(data);
        if (event === 'control') take(unconfirmed.splice(0), JSON.parse(data).streamNextOffset);
        if (unsettled <= 0) return;
      }
    }
    async function readPage(response: Response) {
      take((await response.json()) as WireObject[], response.headers.get('stream-next-offset')!);
      await sleep(dice.between(0, 600));
    }
    // oxlint-disable-next-line no-unmodified-loop-condition
    while (unsettled > 0) {
      await this.#front.persist(
        () => dice.pick(this.#front.urls),
        () => ({
          path: `${this.path}?view=updates&extras=1&live=${live}&offset=${offset}`,
          headers: this.#headers,
          patienceMs: dice.between(500, PATIENCE_MS),
        }),
        live === 'sse' ? readEvents : readPage,
      );
    }
  }
}
