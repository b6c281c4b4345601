import { isErrorOf } from '../protocol/errors.ts';
import type { HistoryPage } from '../protocol/messages.ts';
import type { Client } from './client.ts';
import type { ConversationHandle } from './conversation.ts';
import { followLog, resuming, type Patience } from './follow.ts';
import { sleep } from './retries.ts';
import { applyChunks, byId, EMPTY_TRANSCRIPT, transcriptOf, type Transcript } from './transcript.ts';

const DEFAULT_LIMIT = 100;
/** How often to look for a conversation that someone else may create. */
const ABSENT_POLL_MS = 5000;
const GONE = ['stream_not_found', 'agent_instance_not_found', 'offset_out_of_range'] as const;

export interface ViewOptions {
  /** How many messages to load at first, and with each `loadOlder`. Default: 100. */
  limit?: number;
}

export interface ViewState extends Transcript {
  /** `absent`: the conversation does not exist yet, or was deleted. `failed`: it was refused, until `retry`. */
  status: 'loading' | 'live' | 'reconnecting' | 'absent' | 'failed';
  /** Why it is reconnecting, or has failed. */
  error?: Error;
  hasOlder: boolean;
}

interface Source {
  client: Client;
  conversation: ConversationHandle;
  /** Fires `sent` when the handle has sent a message. */
  sends: EventTarget;
  isUnused(): boolean;
}

const NOTHING = { ...EMPTY_TRANSCRIPT, activity: undefined, error: undefined, hasOlder: false };

/**
 * A conversation that keeps itself up to date through restarts and lost connections. It connects for its first
 * subscriber, and lets go after its last.
 *
 * @example
 * const { messages, busy } = useSyncExternalStore(view.subscribe, view.getSnapshot);
 */
export class ConversationView {
  readonly #source: Source;
  readonly #limit: number;
  readonly #listeners = new Set<{ listener: (state: ViewState) => void }>();
  #state: ViewState = { ...NOTHING, status: 'loading' };
  #running: AbortController | undefined;
  /** The cursor for the messages before the first that is held. */
  #before: string | undefined;
  #loadingOlder: Promise<void> | undefined;

  constructor(source: Source, { limit = DEFAULT_LIMIT }: ViewOptions) {
    this.#source = source;
    this.#limit = limit;
  }

  readonly getSnapshot = (): ViewState => this.#state;

  /** Calls `listener` after each change, until the function that it returns is called. */
  readonly subscribe = (listener: (state: ViewState) => void): (() => void) => {
    const entry = { listener };
    if (this.#listeners.add(entry).size === 1) this.retry();
    return () => {
      if (this.#listeners.delete(entry) && this.#listeners.size === 0) this.#running?.abort();
    };
  };

  /** Loads it afresh, as after a failure. */
  readonly retry = (): void => {
    this.#running?.abort();
    if (this.#listeners.size === 0) return;
    const { signal } = (this.#running = new AbortController());
    this.#run(signal).catch((error: unknown) => {
      if (!signal.aborted) this.#set({ status: 'failed', error: error as Error });
    });
  };

  /** Puts one more page in front of the messages. Calls that overlap share it. */
  readonly loadOlder = (): Promise<void> =>
    (this.#loadingOlder ??= this.#loadOlder().finally(() => (this.#loadingOlder = undefined)));

  async #loadOlder(): Promise<void> {
    const before = this.#before;
    if (before === undefined) return;
    for await (const page of this.#source.conversation.historyPages({ before, limit: this.#limit })) {
      const older = await this.#olderSettlements(page);
      if (before !== this.#before) return;
      this.#before = page.before ?? undefined;
      const { messages, settlements } = this.#state;
      return this.#set({
        messages: [...page.messages, ...messages],
        settlements: { ...older, ...settlements },
        hasOlder: Boolean(page.before),
      });
    }
  }

  /** Those before the ones that are held, if the page needs any. Newer ones have to come in order with their chunks. */
  async #olderSettlements({ messages }: HistoryPage): Promise<Transcript['settlements']> {
    const held = this.#state.settlements;
    if (messages.every(({ submissionId }) => submissionId in held)) return {};
    const { settlements } = await this.#source.conversation.history({ limit: 1, allSettlements: true });
    const firstHeld = settlements.findIndex(({ submissionId }) => submissionId in held);
    return byId(settlements.slice(0, Math.max(0, firstHeld)));
  }

  async #run(signal: AbortSignal): Promise<void> {
    // Not within `subscribe`, whose caller does not expect to be called back yet.
    await Promise.resolve();
    while (!signal.aborted) {
      // Listens from before the read, which a message may overtake.
      const sent = new AbortController();
      const wake = (): void => sent.abort();
      this.#source.sends.addEventListener('sent', wake);
      try {
        if (!this.#source.isUnused()) await this.#follow(signal);
        signal.throwIfAborted();
        this.#before = undefined;
        if (this.#state.status !== 'absent') this.#set({ ...NOTHING, status: 'absent' });
        await sleep(ABSENT_POLL_MS, AbortSignal.any([signal, sent.signal])).catch(() => {});
      } finally {
        this.#source.sends.removeEventListener('sent', wake);
      }
    }
  }

  /** Returns when there is no such conversation. */
  async #follow(signal: AbortSignal): Promise<void> {
    const { client, conversation } = this.#source;
    const limit = this.#limit;
    const onBreak = (error: Error): void => this.#set({ status: 'reconnecting', error });
    const patience: Patience = { signal, giveUpMs: Infinity, onBreak };
    const live = { status: 'live', error: undefined } as const;
    const loads = resuming(async function* () {
      const history = await conversation.history({ limit, signal, retries: 0 });
      const { busy } = transcriptOf(history, []);
      yield { history, requests: busy ? await conversation.requests({ signal, retries: 0 }) : [] };
    }, patience);
    try {
      for await (const { history, requests } of loads) {
        signal.throwIfAborted();
        this.#before = history.before ?? undefined;
        this.#set({ ...transcriptOf(history, requests), ...live, hasOlder: Boolean(history.before) });
        const params = { name: conversation.agent, id: conversation.id };
        const place = { offset: history.offset, uid: history.incarnation };
        for await (const chunks of followLog(client, params, place, patience)) {
          signal.throwIfAborted();
          if (chunks.length > 0 || this.#state.status !== 'live')
            this.#set({ ...applyChunks(this.#state, chunks), ...live });
        }
      }
    } catch (error) {
      if (!GONE.some((type) => isErrorOf(error, type))) throw error;
    }
  }

  #set(change: Partial<ViewState>): void {
    this.#state = { ...this.#state, ...change };
    for (const { listener } of this.#listeners) listener(this.#state);
  }
}
