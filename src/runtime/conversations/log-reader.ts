import type { LoopShares } from '../../platform/loop-shares.ts';
import { formatOffset, ORIGIN, type Chunk } from '../../protocol/chunks.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { isWithin, type Within } from '../../protocol/reach.ts';
import type { Batch, ConversationQueries } from '../../store/conversations.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { Feed } from './feed.ts';

/** A reader that falls further behind than this drops what it holds, and catches up from the database. */
const MAX_INBOX_LENGTH = 256 * 1024;

interface Sources {
  queries: ConversationQueries;
  feed: Feed;
}

export interface ReadOptions {
  /** The batch to read on from, or `ORIGIN`. */
  after: number;
  extras: boolean;
}

export interface Updates {
  /** JSON objects joined by commas; empty if there are none. */
  chunks: string;
  offset: string;
  upToDate: boolean;
}

export const conversationNotFound = (): BulkheadError =>
  new BulkheadError('stream_not_found', 'This conversation does not exist.', {
    details: 'A conversation starts with its first message.',
  });

/** One reader's place in a conversation's log. The reader pulls, so a slow one holds up nobody. */
export class LogReader implements Disposable {
  readonly #queries: ConversationQueries;
  readonly #loop: LoopShares;
  readonly #extras: boolean;
  readonly #row: ConversationRow;
  readonly #stopListening: () => void;
  #after: number;
  #head: number;
  #inbox: Batch[] = [];
  #inboxLength = 0;
  #wake: (() => void) | undefined;
  #closed = false;

  private constructor({ queries, feed }: Sources, row: ConversationRow, { after, extras }: ReadOptions) {
    this.#queries = queries;
    this.#loop = feed.loop;
    this.#row = row;
    this.#head = row.head;
    this.#after = after;
    this.#extras = extras;
    this.#stopListening = feed.listen(row, (changed, batches) => this.#notice(changed, batches));
  }

  static async open(sources: Sources, key: ConversationKey & Within, options: ReadOptions): Promise<LogReader> {
    // Listening starts before the read, so that no commit falls between the two.
    const meanwhile: ConversationRow[] = [];
    const stopListening = sources.feed.listen(key, (row) => row && meanwhile.push(row));
    try {
      const found = await sources.queries.get(key.agent, key.id);
      if (!found || !isWithin(found, key.within)) throw conversationNotFound();
      const row = meanwhile.reduce((a, b) => (b.uid === a.uid && b.head > a.head ? b : a), found);
      if (options.after > row.head) {
        throw new BulkheadError('offset_out_of_range', 'The offset is past the end of this conversation.');
      }
      return new LogReader(sources, row, options);
    } finally {
      stopListening();
    }
  }

  get incarnation(): string {
    return this.#row.uid;
  }

  /** Whether it was disposed, or its conversation deleted. */
  get closed(): boolean {
    return this.#closed;
  }

  /** The next updates, waiting up to `waitMs` if there are none yet. */
  async next(waitMs: number): Promise<Updates> {
    if (this.#after === this.#head && waitMs > 0 && !this.#closed) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, waitMs);
        this.#wake = () => (clearTimeout(timer), resolve());
      });
    }
    // What is committed meanwhile goes out in the same piece.
    if (this.#after !== this.#head) await this.#loop.wait('delivery', this.#row.tenant);
    const pieces = this.#after === ORIGIN ? [this.#origin()] : [];
    for (const { seq, chunks, extras } of await this.#takeBatches()) {
      if (chunks) pieces.push(chunks);
      if (extras && this.#extras) pieces.push(extras);
      this.#after = seq;
    }
    return { chunks: pieces.join(), offset: formatOffset(this.#after), upToDate: this.#after === this.#head };
  }

  [Symbol.dispose](): void {
    this.#closed = true;
    this.#stopListening();
    this.#wake?.();
  }

  #notice(row: ConversationRow | undefined, batches: readonly Batch[]): void {
    if (row?.uid !== this.#row.uid) return this[Symbol.dispose]();
    if (row.head <= this.#head) return;
    this.#head = row.head;
    for (const batch of batches) {
      this.#inbox.push(batch);
      this.#inboxLength += batch.chunks.length + batch.extras.length;
    }
    if (this.#inboxLength > MAX_INBOX_LENGTH) this.#emptyInbox();
    this.#wake?.();
  }

  async #takeBatches(): Promise<Batch[]> {
    const unread = this.#emptyInbox().filter((batch) => batch.seq > this.#after);
    if (unread.length === this.#head - this.#after) return unread;
    const batches = await this.#queries.log(this.#row.uid, this.#after, this.#head);
    if (batches.length === 0) this[Symbol.dispose]();
    return batches;
  }

  #emptyInbox(): Batch[] {
    this.#inboxLength = 0;
    return this.#inbox.splice(0);
  }

  #origin(): string {
    this.#after = 0;
    const conversationId = this.#row.id;
    const snapshot = { v: 1 as const, conversationId, offset: formatOffset(0), messages: [], settlements: [] };
    const reset: Chunk = { type: 'conversation-reset', snapshot, conversationId, position: { batch: 0, index: 0 } };
    return JSON.stringify(reset);
  }
}
