import { callsOf, type AssistantEntry, type ResultEntry, type ToolCall } from '../../agent/history.ts';
import { recordOf, type ThreadId } from '../../agent/journal.ts';
import type { ModelEvent } from '../../agent/models/model.ts';
import { signalEntry } from '../../agent/signals.ts';
import type { CallOutcome } from '../../agent/tool-call.ts';
import { newId } from '../../platform/ids.ts';
import type { ChunkBody } from '../../protocol/chunks.ts';
import type { Signal } from '../../protocol/deliveries.ts';
import type { TreeMove } from '../../store/workspaces.ts';
import { messageId, signalMessage } from './input.ts';
import type { LogWriter } from './log-writer.ts';

const now = (): string => new Date().toISOString();

/** Turns what happens in one submission into records for the journal and, in its own thread, chunks for clients. */
export class Transcript {
  readonly submissionId: string;
  /** The text of the conversation's own model call that is under way. */
  partial = '';
  readonly #writer: LogWriter;
  readonly #messageId: string;
  /** Whether the reply has been started, and not completed since. */
  #open: boolean;
  #lastMove: Promise<boolean> = Promise.resolve(true);
  #noMoreMoves: Error | undefined;

  constructor(writer: LogWriter, submissionId: string, open: boolean) {
    this.#writer = writer;
    this.submissionId = submissionId;
    this.#messageId = messageId(submissionId, 'reply');
    this.#open = open;
  }

  modelEvent(event: ModelEvent): void {
    if (event.type === 'retry') {
      this.closeText();
      return this.#writer.pushExtra({ ...event, type: 'model-retry' });
    }
    const messageId = this.#start();
    if (event.type === 'text') this.partial += event.delta;
    if (event.type === 'tool-input') this.#writer.pushExtra({ ...event, type: 'tool-input-delta', messageId });
    else if (event.delta) this.#writer.push({ type: 'message-delta', messageId, kind: event.type, delta: event.delta });
  }

  reply(thread: ThreadId, entry: AssistantEntry): void {
    this.#writer.record(recordOf(thread, entry));
    if (thread === undefined) {
      this.#start();
      this.partial = '';
    }
    for (const { id: toolCallId, name: toolName, input } of callsOf(entry)) {
      const call = { toolCallId, toolName, input, timestamp: now() };
      if (thread === undefined) this.#writer.push({ type: 'tool-input', messageId: this.#messageId, ...call });
      else this.#writer.pushExtra({ type: 'delegated-call', thread, ...call });
    }
  }

  result(thread: ThreadId, call: ToolCall, outcome: CallOutcome): void {
    this.#writer.record(recordOf(thread, resultEntry(call, outcome)));
    if (thread === undefined) this.#writer.push(resultChunk(call, outcome));
    else this.#writer.flush();
    this.#writer.storePieceIfLong();
  }

  /** False if the tree was no longer where the move starts, and nothing was recorded. */
  async resultWithTree(thread: ThreadId, call: ToolCall, outcome: CallOutcome, move: TreeMove): Promise<boolean> {
    if (this.#noMoreMoves) throw this.#noMoreMoves;
    const record = recordOf(thread, { ...resultEntry(call, outcome), tree: move.to });
    const chunk = thread === undefined ? resultChunk(call, outcome) : undefined;
    const moved = await (this.#lastMove = this.#writer.commitWithTree(move, chunk, record));
    this.#writer.storePieceIfLong();
    return moved;
  }

  /** Refuses later results with a tree, and resolves once the journal shows what came of the earlier ones. */
  async endTreeMoves(reason: Error): Promise<void> {
    this.#noMoreMoves = reason;
    // Writes are made in order.
    await Promise.allSettled([this.#lastMove]);
  }

  signal(signal: Signal): void {
    this.closeText();
    this.#writer.record(signalEntry(signal));
    this.#writer.push({ type: 'message-appended', message: signalMessage(signal, newId('msg'), this.submissionId) });
  }

  data(name: string, data: unknown): void {
    this.#writer.push({ type: 'data-part', messageId: this.#start(), name, data });
  }

  metadata(metadata: Record<string, unknown>): void {
    this.#writer.push({ type: 'message-metadata', messageId: this.#start(), metadata });
  }

  /** Closes off whatever text was streaming, so that more of it starts a new part. */
  closeText(): void {
    if (this.#open) this.#writer.push({ type: 'message-completed', messageId: this.#messageId, timestamp: now() });
    this.#open = false;
    this.partial = '';
  }

  #start(): string {
    const messageId = this.#messageId;
    if (!this.#open)
      this.#writer.push({ type: 'message-started', messageId, submissionId: this.submissionId, timestamp: now() });
    this.#open = true;
    return messageId;
  }
}

function resultEntry(call: ToolCall, { content, isError, terminate }: CallOutcome): ResultEntry {
  return { role: 'result', callId: call.id, toolName: call.name, content, isError, ...(terminate && { terminate }) };
}

function resultChunk({ id: toolCallId }: ToolCall, { content, value, isError, durationMs }: CallOutcome): ChunkBody {
  const text = content.map((part) => (part.type === 'text' ? part.text : `[${part.mimeType}]`)).join('\n');
  return isError
    ? { type: 'tool-output-error', toolCallId, errorText: text, durationMs, timestamp: now() }
    : { type: 'tool-output', toolCallId, output: value === undefined ? text : value, durationMs, timestamp: now() };
}
