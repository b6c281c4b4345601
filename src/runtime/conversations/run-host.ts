import type { AssistantEntry, Entry, ToolCall } from '../../agent/history.ts';
import type { DispatchReceipt, MessageInput, Metadata, SandboxAccess } from '../../agent/hooks/types.ts';
import type { Journal, JournalRecord, ThreadId } from '../../agent/journal.ts';
import type { CallScope } from '../../agent/loop.ts';
import type { Model, ModelEvent, OpenModel } from '../../agent/models/model.ts';
import type { CallPlace, Environment, Host, Question } from '../../agent/session/host.ts';
import type { Budget } from '../../protocol/budgets.ts';
import type { ExtraChunkBody } from '../../protocol/chunks.ts';
import type { Signal } from '../../protocol/deliveries.ts';
import type { Answer } from '../../protocol/requests.ts';
import type { SandboxChoice } from '../../protocol/sandboxes.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { RunnableAgent } from '../agent-source.ts';
import type { RunTrace } from '../telemetry/run-trace.ts';
import { RecordedCall, type CallSurroundings } from './call-scope.ts';
import { openEnvironment } from './environment.ts';
import { keepSmall } from './journal-size.ts';
import type { Meter } from './meter.ts';
import type { RunRequests } from './requests.ts';
import { sandboxAccess } from './sandbox-access.ts';

export type Dispatch = (
  key: ConversationKey,
  message: MessageInput,
  conditions: { uid: string },
) => Promise<DispatchReceipt>;

export type StepAside = <Result>(lease: ConversationRow, wait: () => Promise<Result>) => Promise<Result>;

export interface HostOptions extends CallSurroundings {
  agent: RunnableAgent;
  requests: RunRequests;
  meter: Meter;
  trace: RunTrace | undefined;
  dispatch: Dispatch;
  stepAside: StepAside;
}

/** The runtime as one attempt at a submission sees it. */
export class RunHost implements Host {
  readonly tenant: string;
  readonly owner: string | undefined;
  readonly conversationId: string;
  readonly cacheKey: string;
  readonly journal: Journal;
  readonly signal: AbortSignal;
  readonly #options: HostOptions;
  #environment: Promise<Environment> | undefined;

  constructor(options: HostOptions) {
    this.#options = options;
    ({ tenant: this.tenant, id: this.conversationId, uid: this.cacheKey } = options.lease);
    this.owner = options.lease.owner ?? undefined;
    this.journal = options.writer.journal;
    this.signal = options.signal;
  }

  record(record: JournalRecord): void {
    this.#options.writer.record(record);
  }

  rewrite(thread: ThreadId, history: readonly Entry[]): void {
    this.#options.writer.rewrite((journal) => journal.rewrite(thread, history));
  }

  commit(): Promise<void> {
    return this.#options.writer.commit(() => {});
  }

  metered(name: string, opened: OpenModel, budgets: () => readonly Budget[]): Model {
    const { meter, trace } = this.#options;
    return meter.wrap({ name, opened: trace?.model(name, opened) ?? opened, budgets });
  }

  beforeModelCall(thread: ThreadId): void {
    keepSmall(this.#options.writer, thread);
  }

  modelEvent(thread: ThreadId, event: ModelEvent): void {
    if (thread !== undefined) return;
    this.#options.transcript.modelEvent(event);
    this.#options.trace?.modelEvent(event);
  }

  reply(thread: ThreadId, reply: AssistantEntry): void {
    this.#options.transcript.reply(thread, reply);
  }

  openCall(call: ToolCall, place: CallPlace): CallScope {
    return new RecordedCall(this.#options, call, place);
  }

  appendSignal(signal: Signal): void {
    this.#options.transcript.signal(signal);
  }

  startPart(): void {
    this.#options.transcript.closeText();
  }

  showData(name: string, data: unknown): void {
    this.#options.transcript.data(name, data);
  }

  showMetadata(metadata: Metadata): void {
    this.#options.transcript.metadata(metadata);
  }

  showExtra(chunk: ExtraChunkBody): void {
    this.#options.writer.pushExtra(chunk);
  }

  attach(choice: SandboxChoice): Promise<Environment> {
    return (this.#environment ??= this.#attach(choice));
  }

  sandboxAccess(signal: AbortSignal, prepare: () => Promise<void>): SandboxAccess {
    return sandboxAccess(this.#options.workspace, signal, prepare);
  }

  answerTo(question: Question): Promise<Answer | undefined> {
    return this.#options.requests.answerTo(question);
  }

  dispatch(message: MessageInput): Promise<DispatchReceipt> {
    const { lease, dispatch } = this.#options;
    return dispatch({ tenant: lease.tenant, agent: lease.agent, id: lease.id }, message, { uid: lease.uid });
  }

  stepAside<Result>(wait: () => Promise<Result>): Promise<Result> {
    return this.#options.stepAside(this.#options.lease, wait);
  }

  async #attach(given: SandboxChoice): Promise<Environment> {
    const { agent, workspace, services } = this.#options;
    const choice = agent.overrideSandbox?.(given) ?? given;
    workspace.choose(choice, await agent.resolveVariables(choice.env));
    const environment = await openEnvironment(services, workspace, this.tenant, this.signal, agent.agent);
    for (const message of environment.problems) this.showExtra({ type: 'log', level: 'warn', message });
    return environment;
  }
}
