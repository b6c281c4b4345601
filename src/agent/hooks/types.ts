import type { ThinkingLevel } from '../../protocol/agents.ts';
import type { DeliveredMessage, Signal } from '../../protocol/deliveries.ts';
import type { Usage } from '../../protocol/usage.ts';
import type { ImageContent } from '../history.ts';
import type { OutputOf, Schema } from '../schemas/standard.ts';
import type { AnyTool } from './tools.ts';

export interface AgentProps {
  /** The conversation's id. */
  id: string;
  tenant: string;
}

/** Calls hooks and returns its instructions. It is rendered again before every model call. */
export type AgentFunction<Props = void> = (props: Props) => string | undefined | void;

export interface Durability {
  maxAttempts?: number;
  timeoutMs?: number;
}

export type Agent = AgentFunction<AgentProps> & {
  /** The name that its conversations are stored under. Default: the function's. */
  agentName?: string;
  /** Checks the `initialData` of the message that creates a conversation. */
  initialData?: Schema;
  durability?: Durability;
  /** False keeps the workspace's AGENTS.md and skills out of its instructions, for files that a stranger wrote. */
  workspaceContext?: boolean;
};

export interface SubagentDefinition {
  name: string;
  description: string;
  agent: AgentFunction;
  /** Default: its parent's. */
  model?: string;
  thinkingLevel?: ThinkingLevel;
}

export type MessageInput = string | DeliveredMessage;

export interface DispatchReceipt {
  submissionId: string;
  uid: string;
  acceptedAt: string;
}

/** Lines go to clients that ask for extras, and never to the model. */
export type Log = Record<'info' | 'warn' | 'error', (message: string, attributes?: Record<string, unknown>) => void>;

export interface Step {
  /** Runs `work` once for each name. After a crash or a wait, a step that had finished returns its recorded value. */
  do<Value>(name: string, work: () => Value | Promise<Value>): Promise<Value>;
}

export interface ExecOptions {
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface ExecOutput {
  /** Null if the command was stopped. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
  timedOut: boolean;
  truncated: boolean;
}

/** The conversation's workspace, for code. Each call takes effect at once, and the model sees none of them. */
export interface SandboxAccess {
  exec(command: string, options?: ExecOptions): Promise<ExecOutput>;
  readFile(path: string): Promise<string>;
  readFileBuffer(path: string): Promise<Uint8Array>;
  writeFile(path: string, content: string | Uint8Array): Promise<void>;
  readdir(path: string): Promise<string[]>;
  stat(path: string): Promise<{ isFile: boolean; isDirectory: boolean; size: number }>;
  exists(path: string): Promise<boolean>;
  /** Removes a file, or a folder with all that is in it. */
  rm(path: string): Promise<void>;
}

export interface PromptOptions {
  /** More tools, for this prompt only. */
  tools?: AnyTool[];
  model?: string;
  thinkingLevel?: ThinkingLevel;
  images?: ImageContent[];
  signal?: AbortSignal;
}

export interface PromptResponse {
  text: string;
  usage: Usage;
}

/** Asks a model. With a `result` schema, the response has validated `data`. */
export interface Ask<Lead extends unknown[] = []> {
  <Result extends Schema>(
    ...args: [...Lead, text: string, options: PromptOptions & { result: Result }]
  ): Promise<PromptResponse & { data: OutputOf<Result> }>;
  (...args: [...Lead, text: string, options?: PromptOptions]): Promise<PromptResponse>;
}

/** What code can do inside an agent. A prompt, skill or task that has finished is not asked again after a crash. */
export interface Harness {
  /** One harness's prompts take turns in one scratch conversation, with the agent's sandbox, skills and subagents. */
  prompt: Ask;
  /** A prompt that begins with a skill's instructions. */
  skill: Ask<[name: string]>;
  /** Runs a subagent in a context of its own. Several can run at once. */
  task: Ask<[subagent: string | SubagentDefinition]>;
  sandbox: SandboxAccess;
}

export interface ResponseSoFar {
  toolCalls: readonly { tool: string; isError: boolean }[];
  usage: Usage;
}

export interface AgentStartContext {
  /** Adds a signal to this response, for the model to read next. */
  append(this: void, message: Signal): void;
  harness: Harness;
  log: Log;
  signal: AbortSignal;
  tenant: string;
}

export interface AgentFinishContext extends AgentStartContext {
  response: ResponseSoFar;
}

export type Metadata = Record<string, unknown>;

export interface ResponseStartContext {
  metadata: Metadata;
  log: Log;
}

export interface ResponseFinishContext extends ResponseStartContext {
  response: ResponseSoFar;
}
