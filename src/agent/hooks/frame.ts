import type { CompactionConfig, ThinkingLevel } from '../../protocol/agents.ts';
import type { Budget } from '../../protocol/budgets.ts';
import type { DeliveredMessage } from '../../protocol/deliveries.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { SandboxChoice } from '../../protocol/sandboxes.ts';
import type { Progress } from '../journal.ts';
import type { McpConnectionDefinition } from '../mcp/definition.ts';
import type { Skill } from '../skills/skill.ts';
import type { ApprovalRules } from './approvals.ts';
import type { AnyTool, ClientTool } from './tools.ts';
import type {
  AgentFinishContext,
  AgentFunction,
  AgentStartContext,
  DispatchReceipt,
  MessageInput,
  Metadata,
  ResponseFinishContext,
  ResponseStartContext,
  SubagentDefinition,
} from './types.ts';

/** What the conversation offers to its agent's hooks. A subagent has none. */
export interface Instance {
  state: ReadonlyMap<string, unknown>;
  initialData: unknown;
  readonly progress: Progress;
  updateState(name: string, update: (current: unknown) => unknown): void;
  writeData(name: string, data: unknown): void;
  dispatch(message: MessageInput): Promise<DispatchReceipt>;
}

export interface ModelChoice {
  name: string;
  thinkingLevel?: ThinkingLevel;
  compaction?: false | CompactionConfig;
}

/** What one render declared. */
export class Frame {
  model?: ModelChoice;
  sandbox?: SandboxChoice;
  readonly instructions: string[] = [];
  readonly tools: (AnyTool | ClientTool)[] = [];
  readonly skills: Skill[] = [];
  readonly subagents: SubagentDefinition[] = [];
  readonly mcp: McpConnectionDefinition[] = [];
  readonly approvals: ApprovalRules[] = [];
  readonly budgets: Budget[] = [];
  readonly onAgentStart: ((context: AgentStartContext) => unknown)[] = [];
  readonly onAgentFinish: ((context: AgentFinishContext) => unknown)[] = [];
  readonly onResponseStart: ((context: ResponseStartContext) => Metadata | void)[] = [];
  readonly onResponseFinish: ((context: ResponseFinishContext) => Metadata | void)[] = [];
  readonly delivery: DeliveredMessage;
  readonly instance: Instance | undefined;
  readonly #names = new Set<string>();

  constructor(delivery: DeliveredMessage, instance: Instance | undefined) {
    this.delivery = delivery;
    this.instance = instance;
  }

  claim(kind: string, name: string): void {
    const key = `${kind} "${name}"`;
    if (this.#names.has(key)) throw misuse(`The ${key} is declared twice.`, 'Rename or remove one.');
    this.#names.add(key);
  }
}

/** The frame above the first that lies outside this package, as `file:line`. */
function callSite(stack = new Error().stack ?? ''): string | undefined {
  const own = new URL('../..', import.meta.url).pathname;
  const places = stack.matchAll(/^ +at .*?((?:file:\/\/)?\/[^()\n]*?):(\d+):\d+\)?$/gm);
  const [, file, line] = places.find(([, path]) => !path!.includes(own) && !path!.includes('/node_modules/')) ?? [];
  return file && `${decodeURIComponent(file.split('/').at(-1)!.split('?')[0]!)}:${line}`;
}

/** A fault in the operator's code, with its place and the fix. */
export function misuse(fault: string, fix: string): BulkheadError {
  const place = callSite();
  return new BulkheadError('agent_error', place ? `${place}: ${fault}` : fault, { details: fix });
}

/** Words what the operator's code threw, which can be anything. */
export function thrownBy(what: string, cause: unknown): BulkheadError {
  if (cause instanceof BulkheadError) return cause;
  const place = cause instanceof Error ? callSite(cause.stack) : undefined;
  const message = cause instanceof Error ? cause.message : String(cause);
  return new BulkheadError('agent_error', `${what} failed${place ? ` at ${place}` : ''}: ${message}`, { cause });
}

// A render is synchronous, so one variable serves every conversation.
let current: Frame | undefined;

export function frameFor(hook: string): Frame {
  if (current) return current;
  throw misuse(
    `${hook}() was called outside an agent function.`,
    "Call it in the function's body, or in a hook that the body calls.",
  );
}

/** For a hook that concerns the whole conversation. */
export function rootFrameFor(hook: string): Frame & { instance: Instance } {
  const frame = frameFor(hook);
  if (!frame.instance) throw misuse(`${hook}() was called in a subagent.`, 'Call it in the agent that delegates.');
  return frame as Frame & { instance: Instance };
}

export function refuseDuringRender(what: string): void {
  if (current) throw misuse(`${what} was called during a render.`, 'Call it from a tool or an event hook.');
}

export function render<Props>(agent: AgentFunction<Props>, props: Props, frame: Frame): Frame {
  current = frame;
  try {
    const instructions: unknown = agent(props);
    if (typeof instructions === 'string') frame.instructions.unshift(instructions);
    else if (instructions !== undefined) {
      Promise.resolve(instructions).catch(() => {});
      throw misuse(
        `The agent ${agent.name} must return its instructions as a string.`,
        'It cannot be async: move such work into useAgentStart().',
      );
    }
    return frame;
  } catch (error) {
    throw thrownBy(`The agent ${agent.name}`, error);
  } finally {
    current = undefined;
  }
}
