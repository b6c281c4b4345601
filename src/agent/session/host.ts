import type { AddressGuard } from '../../platform/address-guard.ts';
import type { Budget } from '../../protocol/budgets.ts';
import type { ExtraChunkBody } from '../../protocol/chunks.ts';
import type { Signal } from '../../protocol/deliveries.ts';
import type { Answer, RequestKind } from '../../protocol/requests.ts';
import type { SandboxChoice } from '../../protocol/sandboxes.ts';
import type { AssistantEntry, Entry, ToolCall } from '../history.ts';
import type { Frame } from '../hooks/frame.ts';
import type { Agent, DispatchReceipt, MessageInput, Metadata, SandboxAccess } from '../hooks/types.ts';
import type { Workflow } from '../hooks/workflow.ts';
import type { Journal, JournalRecord, ThreadId } from '../journal.ts';
import type { CallScope } from '../loop.ts';
import type { Model, ModelEvent, OpenModel } from '../models/model.ts';
import type { Skill } from '../skills/skill.ts';
import type { Tool } from '../tools/tool.ts';

/** What is to be run, with the means that its tenant has. */
export interface Program {
  agent: Agent;
  /** If set, it decides what the model is asked. */
  workflow?: Workflow;
  openModel(name: string): OpenModel;
  /** Set if the agent's URLs are a tenant's. */
  guard?: AddressGuard;
}

/** What an agent gets with a sandbox. */
export interface Environment {
  tools: readonly Tool[];
  /** From the workspace's own files. */
  instructions: string | undefined;
  skills: readonly Skill[];
  problems: readonly string[];
}

/** A skill of the agent's own hides one of that name in the workspace. */
export function skillsOf(frame: Frame, environment: Environment | undefined): Skill[] {
  const found = environment?.skills.filter(({ name }) => !frame.skills.some((own) => own.name === name)) ?? [];
  return [...frame.skills, ...found];
}

export interface CallPlace {
  thread: ThreadId;
  readOnly: boolean;
  signal: AbortSignal;
}

export interface Question {
  kind: RequestKind;
  call: ToolCall;
  waitMs: number;
}

/**
 * What a session needs from the runtime. Whatever is recorded or shown without an `await` in between reaches the disk in
 * one commit.
 */
export interface Host {
  readonly tenant: string;
  readonly owner: string | undefined;
  readonly conversationId: string;
  /** The same for every model call of this conversation, and for no other. */
  readonly cacheKey: string;
  readonly journal: Journal;
  readonly signal: AbortSignal;

  record(record: JournalRecord): void;
  rewrite(thread: ThreadId, history: readonly Entry[]): void;
  /** Resolves once all that was recorded is on disk. */
  commit(): Promise<void>;

  /** Holds each call to these budgets and to any others that apply, and counts it. The caller records its reply. */
  metered(name: string, opened: OpenModel, budgets: () => readonly Budget[]): Model;
  beforeModelCall(thread: ThreadId): void;
  /** Each of these both records and shows, where the thread is the conversation's own. */
  modelEvent(thread: ThreadId, event: ModelEvent): void;
  reply(thread: ThreadId, reply: AssistantEntry): void;
  openCall(call: ToolCall, place: CallPlace): CallScope;
  appendSignal(signal: Signal): void;

  /** Text that follows starts a new part. */
  startPart(): void;
  showData(name: string, data: unknown): void;
  showMetadata(metadata: Metadata): void;
  showExtra(chunk: ExtraChunkBody): void;

  /** The first choice stands for the whole submission. */
  attach(choice: SandboxChoice): Promise<Environment>;
  /** `prepare` is awaited before each operation, and has to `attach`. */
  sandboxAccess(signal: AbortSignal, prepare: () => Promise<void>): SandboxAccess;
  /** Throws `Waiting` until there is an answer. Undefined if none came in time. */
  answerTo(question: Question): Promise<Answer | undefined>;
  dispatch(message: MessageInput): Promise<DispatchReceipt>;
  /** For a wait on another run, which may need this one's slot. */
  stepAside<Result>(wait: () => Promise<Result>): Promise<Result>;
}
