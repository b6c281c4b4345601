import { callsOf, type AssistantEntry, type Entry, type ToolCall } from './history.ts';
import type { Model, ModelEvent, ThinkingLevel } from './models/model.ts';
import { unansweredCalls } from './pairing.ts';
import { traceTool } from './telemetry.ts';
import { executeCall, type CallOutcome } from './tool-call.ts';
import type { Tool, ToolContext } from './tools/tool.ts';

const MAX_CALLS_AT_ONCE = 8;

export interface AgentSetup {
  model: Model;
  instructions: string;
  tools: readonly Tool[];
  thinking?: ThinkingLevel;
}

/** The surroundings of one tool call. */
export interface CallScope extends Disposable {
  context: ToolContext;
  /** Set if the call must not be run, as when an earlier attempt had begun it. */
  verdict?: CallOutcome;
  /** Adds the result to the history, together with what the call changed. */
  finish(outcome: CallOutcome): Promise<void>;
}

export interface LoopSink {
  onModelEvent(event: ModelEvent): void;
  /** Adds the reply to the history. */
  onReply(reply: AssistantEntry): void;
  openCall(call: ToolCall, readOnly: boolean): CallScope;
}

export interface LoopOptions {
  /** Called before every model call. */
  render(): Promise<AgentSetup>;
  /** Grows through the sink. */
  history: readonly Entry[];
  cacheKey: string;
  sink: LoopSink;
  signal: AbortSignal;
}

/** Goes on from wherever the history stands, until the model replies without calling a tool, or its tools end the turn. */
export async function runLoop(options: LoopOptions): Promise<void> {
  const { history, cacheKey, sink, signal } = options;
  let setup: AgentSetup | undefined;
  for (;;) {
    const calls = unansweredCalls(history);
    const tools = calls.length > 0 ? (setup ?? (await options.render())).tools : [];
    for (const group of schedule(calls, tools)) {
      signal.throwIfAborted();
      await runTogether(group, tools, sink);
    }
    if (hasEnded(history)) return;

    signal.throwIfAborted();
    setup = await options.render();
    const { model, ...request } = setup;
    sink.onReply(await model({ ...request, history, cacheKey, signal }, (event) => sink.onModelEvent(event)));
  }
}

function hasEnded(history: readonly Entry[]): boolean {
  const last = history.findLast((entry) => entry.role !== 'result' || !entry.terminate);
  return last?.role === 'assistant' && (callsOf(last).length === 0 || last !== history.at(-1));
}

interface Group {
  calls: ToolCall[];
  readOnly: boolean;
}

/** Neighbouring calls that only read form one group; a call that writes is alone in its own. */
function schedule(calls: ToolCall[], tools: readonly Tool[]): Group[] {
  const groups: Group[] = [];
  for (const call of calls) {
    const readOnly = tools.find((tool) => tool.name === call.name)?.readOnly ?? true;
    const last = groups.at(-1);
    if (readOnly && last?.readOnly && last.calls.length < MAX_CALLS_AT_ONCE) last.calls.push(call);
    else groups.push({ calls: [call], readOnly });
  }
  return groups;
}

/** If one call has to wait or cannot be recorded, the others still come to their end first. */
async function runTogether({ calls, readOnly }: Group, tools: readonly Tool[], sink: LoopSink): Promise<void> {
  const ends = await Promise.allSettled(
    calls.map(async (call) => {
      using scope = sink.openCall(call, readOnly);
      const execute = () => executeCall(call, tools, scope.context);
      await scope.finish(scope.verdict ?? (await traceTool(call, tools, execute)));
    }),
  );
  for (const end of ends) if (end.status === 'rejected') throw end.reason;
}
