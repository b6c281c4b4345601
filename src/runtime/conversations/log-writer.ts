import type { Journal, JournalRecord } from '../../agent/journal.ts';
import type { ChunkBody, ExtraChunkBody } from '../../protocol/chunks.ts';
import type { Message } from '../../protocol/messages.ts';
import { applyToReply, isOpen, startReply } from '../../protocol/reducer.ts';
import type { Change } from '../../store/change.ts';
import { CHECKED, type GroupCommit, type WriteOptions } from '../../store/group-commit.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { TreeMove } from '../../store/workspaces.ts';
import type { ReplyTail } from './history.ts';
import type { OpenJournal } from './journals.ts';
import { fenced, leaseLost } from './leases.ts';

/** With the commit that follows, text reaches readers within about 30 ms. */
const FLUSH_INTERVAL_MS = 25;
/** Nobody reads a tool's call or result as it appears, so those can wait for more to share their commit. */
const OTHER_CHUNKS_MS = 100;
/** A long reply is stored in pieces, so that reading it replays little more than this many batches. */
const BATCHES_PER_PIECE = 64;

type Rider = (change: Change, row: ConversationRow) => void;

interface Pending {
  chunks: ChunkBody[];
  extras: ExtraChunkBody[];
  records: { seq: number; body: string; checkpoint: 0 | 1 }[];
  /** The reply's parts up to the end of these chunks, to be stored as a message. */
  piece?: Partial<Message>;
  rider?: Rider;
}

const nothing = (): Pending => ({ chunks: [], extras: [], records: [] });

export interface WriterOptions extends OpenJournal {
  commits: GroupCommit;
  /** The row as it was claimed. */
  lease: ConversationRow;
  tail: ReplyTail;
  /** A write failed. No later one happens, so the log has no gap. */
  onLost(error: unknown): void;
}

type Apply<Result> = (change: Change, row: ConversationRow) => Result | Promise<Result>;

/** Buffers one submission's chunks and records, and writes them in order, under its lease. */
export class LogWriter {
  readonly journal: Journal;
  readonly #options: WriterOptions;
  #tail: ReplyTail;
  #nextSeq: number;
  #pending = nothing();
  #previous: Promise<unknown> = Promise.resolve();
  #nextRider: (() => Rider) | undefined;
  #cancelFlush: (() => void) | undefined;
  #textWaits = false;
  #textFlushedAt = -Infinity;
  #batchesInTail = 0;
  #checkpointWanted = false;
  /** Results that are being written with a tree, and are not in the journal until that is known to have worked. */
  #undecided = 0;
  /** A tool that ignored its abort may outlive the run, and must then write nothing. */
  #closed = false;

  constructor(options: WriterOptions) {
    this.#options = options;
    this.journal = options.journal;
    this.#tail = options.tail;
    this.#nextSeq = options.nextSeq;
  }

  push(chunk: ChunkBody): void {
    if (this.#closed) return;
    const { chunks, extras } = this.#pending;
    if (chunk.type === 'message-started') this.#tail.start ??= startReply(chunk);
    applyToReply(this.#tail, chunk);
    const last = chunks.at(-1);
    if (chunk.type === 'message-delta' && last?.type === chunk.type && last.kind === chunk.kind)
      last.delta += chunk.delta;
    else chunks.push(chunk);
    // Extras follow the other chunks of their batch, so pieces of an input that is now whole would come too late.
    if (chunk.type === 'tool-input' || chunk.type === 'message-completed') {
      this.#pending.extras = extras.filter((extra) => extra.type !== 'tool-input-delta');
    }
    this.#flushSoon(chunk.type === 'message-delta');
  }

  pushExtra(chunk: ExtraChunkBody): void {
    if (this.#closed) return;
    const last = this.#pending.extras.at(-1);
    if (chunk.type === 'tool-input-delta' && last?.type === chunk.type && last.index === chunk.index)
      last.delta += chunk.delta;
    else this.#pending.extras.push(chunk);
    this.#flushSoon();
  }

  /** Takes effect in the journal at once, and reaches the disk with the next write. */
  record(record: JournalRecord): void {
    if (this.#closed) return;
    const stored = this.#toStored(record);
    this.#pending.records.push(stored);
    this.journal.apply(record, stored.body.length);
  }

  /** Changes the journal in a way that only a checkpoint can store. */
  rewrite(change: (journal: Journal) => void): void {
    if (this.#closed) return;
    change(this.journal);
    this.#checkpointWanted = true;
    this.#flushSoon();
  }

  /** Asks `next` whenever the buffer is cut, and makes the change that it returns in the same commit. */
  withEachWrite(next: () => Rider): void {
    this.#nextRider = next;
  }

  /** Call between model calls. */
  storePieceIfLong(): void {
    if (this.#batchesInTail < BATCHES_PER_PIECE || this.#tail.parts.some(isOpen) || this.#closed) return;
    this.#cutPiece();
    this.flush();
  }

  /** Has a write follow soon, even if nothing is buffered. */
  flushLater(): void {
    if (!this.#closed) this.#flushSoon();
  }

  /** Starts a write of what is buffered. `onLost` reports a failure. */
  flush(): void {
    this.commit(() => {}).catch(() => {});
  }

  /** Writes what is buffered, and whatever `also` then adds. */
  commit<Result>(also: Apply<Result>, options?: WriteOptions): Promise<Result> {
    const pending = this.#take();
    return this.#enqueue((change, row) => (this.#write(change, row, pending), also(change, row)), options);
  }

  /** Writes a tool's result if and only if the tree moves with it. */
  async commitWithTree(move: TreeMove, chunk: ChunkBody | undefined, record: JournalRecord): Promise<boolean> {
    const before = this.#take();
    const stored = this.#toStored(record);
    const withResult = { ...before, chunks: before.chunks.concat(chunk ?? []), records: [...before.records, stored] };
    this.#undecided++;
    const moved = await this.#enqueue(async (change, row) => {
      const done = await change.moveTree(move);
      this.#write(change, row, done === true ? withResult : before);
      return done;
    }, CHECKED);
    this.#undecided--;
    if (typeof moved !== 'boolean') throw moved;
    if (moved) this.journal.apply(record, stored.body.length);
    if (moved && chunk) applyToReply(this.#tail, chunk);
    return moved;
  }

  /** The last write of a run that is to go on later. */
  pause(also: Apply<void>): Promise<ConversationRow> {
    const paused = this.commit(async (change, row) => (await also(change, row), row));
    this.#closed = true;
    return paused;
  }

  /** The last write: stores the rest of the reply, in one commit with the chunks that `end` returns. */
  async finish(end: Apply<ChunkBody[]>): Promise<ConversationRow> {
    while (this.#undecided > 0) await this.#previous;
    this.#cutPiece();
    const pending = this.#take();
    const finished = this.#enqueue(async (change, row) => {
      const last = await end(change, row);
      // Extras follow the other chunks of their batch, and a reader stops at the settlement.
      const batches =
        pending.extras.length > 0
          ? [pending, { ...nothing(), chunks: last }]
          : [{ ...pending, chunks: [...pending.chunks, ...last] }];
      for (const batch of batches) this.#write(change, row, batch);
      row.reply = null;
      return row;
    });
    this.#closed = true;
    return finished;
  }

  #toStored(record: JournalRecord): Pending['records'][number] {
    return { seq: this.#nextSeq++, body: JSON.stringify(record), checkpoint: record.role === 'checkpoint' ? 1 : 0 };
  }

  #cutPiece(): void {
    const { start, parts, metadata } = this.#tail;
    if (start ?? metadata ?? parts.length > 0) this.#pending.piece = { ...start, parts, metadata };
    this.#tail = { parts: [] };
    this.#batchesInTail = 0;
  }

  /** Text goes at once after a pause, and otherwise an interval after the text before it. */
  #flushSoon(isText = false): void {
    if (isText ? this.#textWaits : this.#cancelFlush) return;
    this.#cancelFlush?.();
    this.#textWaits = isText;
    const waitMs = isText ? this.#textFlushedAt + FLUSH_INTERVAL_MS - performance.now() : OTHER_CHUNKS_MS;
    // It could not start before the last write has ended anyway, and what comes until then joins it.
    const flush = (): void =>
      void this.#previous.then(
        () => this.#cancelFlush === cancel && this.flush(),
        () => {},
      );
    const timer = waitMs > 0 ? setTimeout(flush, waitMs) : setImmediate(flush);
    const cancel = (this.#cancelFlush = () => timer[Symbol.dispose]());
  }

  #take(): Pending {
    if (this.#checkpointWanted && this.#undecided === 0) {
      this.#checkpointWanted = false;
      const stored = this.#toStored(this.journal.checkpoint());
      this.#pending.records.push(stored);
      this.journal.noteCheckpoint(stored.body.length);
    }
    const pending = this.#pending;
    pending.rider = this.#nextRider?.();
    this.#pending = nothing();
    this.#cancelFlush?.();
    this.#cancelFlush = undefined;
    if (this.#textWaits) this.#textFlushedAt = performance.now();
    this.#textWaits = false;
    this.#batchesInTail++;
    return pending;
  }

  #enqueue<Result>(apply: Apply<Result>, options?: WriteOptions): Promise<Result> {
    if (this.#closed) return Promise.reject(leaseLost());
    const { commits, lease } = this.#options;
    const written = this.#previous.then(() =>
      commits
        .write(lease, (change) => apply(change, fenced(change, lease)), options)
        .catch((cause: unknown) => {
          const error = leaseLost(cause);
          this.#options.onLost(error);
          throw error;
        }),
    );
    this.#previous = written;
    return written;
  }

  /** Messages are numbered in the order of their chunks. */
  #numberMessages(change: Change, row: ConversationRow, chunks: readonly ChunkBody[]): void {
    for (const chunk of chunks) {
      if (chunk.type === 'message-appended') {
        change.add('messages', { ordinal: ++row.messages, batch: row.head + 1, body: JSON.stringify(chunk.message) });
      } else if (chunk.type === 'message-started' && row.reply === null) {
        row.reply = ++row.messages;
        row.reply_after = row.head;
      }
    }
  }

  #write(change: Change, row: ConversationRow, { chunks, extras, records, piece, rider }: Pending): void {
    rider?.(change, row);
    this.#numberMessages(change, row, chunks);
    if (chunks.length > 0 || extras.length > 0 || piece) change.append(chunks, extras);
    if (piece) {
      change.add('messages', { ordinal: row.reply!, batch: row.head, body: JSON.stringify(piece) });
      row.reply_after = row.head;
    }
    const submission = this.#options.lease.settled + 1;
    for (const record of records) change.add('entries', { submission, ...record });
  }
}
