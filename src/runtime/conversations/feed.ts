import type { LoopShares } from '../../platform/loop-shares.ts';
import type { Chore } from '../../platform/repeat.ts';
import type { Change } from '../../store/change.ts';
import type { Batch } from '../../store/conversations.ts';
import { keyText } from '../../store/group-commit.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { pollMs } from '../bell.ts';

const KEYS_PER_POLL = 500;

/** `row` is undefined once the conversation has been deleted. `batches` are its newest, when they are at hand. */
export type Listener = (row: ConversationRow | undefined, batches: readonly Batch[]) => void;

/** Tells readers that a conversation has changed on disk: at once for our own commits, and by its chore for other servers'. */
export class Feed {
  readonly loop: LoopShares;
  readonly #store: Store;
  readonly #watched = new Map<string, { key: ConversationKey; listeners: Set<Listener> }>();
  /** Those that another server says it has changed. */
  #woken = new Set<string>();
  #polledAt = 0;

  readonly chore: Chore = {
    name: 'follow other servers',
    everyMs: pollMs(),
    wakeBy: (wake) =>
      this.#store.wakeups.on('conversation', (key) => {
        if (!this.#watched.has(key)) return;
        this.#woken.add(key);
        wake();
      }),
    pass: () => this.#catchUp(),
  };

  constructor(store: Store, loop: LoopShares) {
    this.loop = loop;
    this.#store = store;
    store.commits.on('commit', (change: Change) => {
      if (!change.conversation) return;
      this.#publish(change.key, change.conversation, change.added.log);
      if (store.shared && (change.isNew || change.added.log)) store.wakeups.send('conversation', keyText(change.key));
    });
  }

  /** Returns the function that stops listening. */
  listen(key: ConversationKey, listener: Listener): () => void {
    const text = keyText(key);
    const watched = this.#watched.get(text) ?? { key, listeners: new Set() };
    this.#watched.set(text, watched);
    watched.listeners.add(listener);
    return () => {
      if (watched.listeners.delete(listener) && watched.listeners.size === 0) this.#watched.delete(text);
    };
  }

  deleted(key: ConversationKey): void {
    this.#publish(key, undefined);
    this.#store.wakeups.send('conversation', keyText(key));
  }

  #publish(key: ConversationKey, row: ConversationRow | undefined, batches: readonly Batch[] = []): void {
    for (const listener of this.#watched.get(keyText(key))?.listeners ?? []) listener(row, batches);
  }

  async #catchUp(): Promise<void> {
    const isDue = performance.now() >= this.#polledAt + pollMs(this.#store.wakeups);
    if (isDue) this.#polledAt = performance.now();
    const watched = isDue
      ? [...this.#watched.values()]
      : [...this.#woken].flatMap((key) => this.#watched.get(key) ?? []);
    this.#woken = new Set();
    // Only those who listen now: a row read before a later one came could predate its conversation.
    const all = watched.map(({ key, listeners }) => ({ key, listeners: [...listeners] }));
    for (let at = 0; at < all.length; at += KEYS_PER_POLL) {
      const some = all.slice(at, at + KEYS_PER_POLL);
      const found = await this.#store.findConversations(some.map(({ key }) => key));
      const rows = new Map(found.map((row) => [keyText(row), row]));
      for (const { key, listeners } of some) for (const listener of listeners) listener(rows.get(keyText(key)), []);
    }
  }
}
