import { hash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { jsonAgent } from '../agent/hooks/json-agent.ts';
import { verified, type Verification } from '../agent/hooks/verify.ts';
import { MODEL_KEY_NAMES, OFFLINE_SHELL } from '../agent/models/catalog.ts';
import { AgentDefinition } from '../protocol/agents.ts';
import type { Budget } from '../protocol/budgets.ts';
import type { Chunk } from '../protocol/chunks.ts';
import { validate } from '../protocol/common.ts';
import { Delivery } from '../protocol/deliveries.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { Answer } from '../protocol/requests.ts';
import { WORKFLOW_PREFIX } from '../protocol/runs.ts';
import { SandboxChoice, type WorkspaceSource } from '../protocol/sandboxes.ts';
import { runKey } from '../runtime/runs.ts';
import type { Target } from '../runtime/workspaces/snapshots.ts';
import type { ShellChildren } from '../sandbox-virtual/jobs/children.ts';
import type { ConversationKey } from '../store/schema.ts';
import type { Variables } from '../tenants/policy.ts';
import { CODER_INSTRUCTIONS, DEFAULT_AGENT, DEFAULT_TENANT } from './bootstrap.ts';
import type { Env } from './config.ts';
import { follow } from './follow.ts';
import type { Reachable } from './in-process.ts';
import type { Programs } from './programs.ts';
import { openStandalone, standaloneParts } from './standalone.ts';

export interface SingleRun {
  /** With the folder and the agent, names the conversation. */
  id: string;
  folder: string;
  /** What a module has, and the key of the one to run. Default: the built-in coding agent. */
  module: { programs: Programs; name: string } | undefined;
  /** A workflow has none. */
  message: string | undefined;
  /** An agent's initial data, or a workflow's input. */
  data: unknown;
  resultSchema: unknown;
  budget?: Budget;
  /** Only for an agent. */
  verification?: Verification;
  /** The files of a new conversation, in place of its agent's. */
  source?: WorkspaceSource;
  /** Whether to refuse a conversation that exists. */
  mustBeNew: boolean;
  model: string | undefined;
  provider: string | undefined;
  variables: Variables;
  env: Env;
  shells?: ShellChildren;
  /** Aborts the submission, which still settles. */
  signal: AbortSignal;
}

export interface StartedRun {
  /** The settlement comes last. Read them all: everything is closed at their end. */
  chunks: AsyncIterable<Chunk>;
  decide(this: void, requestId: string, answer: Answer): Promise<void>;
  /** These two can be used until the chunks end. A conversation that has needed no files has no workspace. */
  opened: Reachable;
  workspace(): Promise<Target | undefined>;
}

/** Each conversation has a database of its own, so that any number can run at once. */
function stateFolder({ env, folder, id, module }: SingleRun): string {
  const states = env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  const identity = [realpathSync(folder), id, ...(module ? [module.name] : [])];
  return join(states, 'bulkhead', 'runs', hash('sha256', JSON.stringify(identity)).slice(0, 32));
}

function builtIn(model: string | undefined): NonNullable<SingleRun['module']> {
  if (!model) {
    const details = `To try it without one, --model ${OFFLINE_SHELL} runs the message as a bash command.`;
    const message = `There is no model to use. Set one of ${MODEL_KEY_NAMES.join(', ')}.`;
    throw new BulkheadError('model_key_missing', message, { details });
  }
  const definition = validate(AgentDefinition, { model, instructions: CODER_INSTRUCTIONS }, 'option');
  const name = DEFAULT_AGENT;
  const agent = jsonAgent(definition, async () => '');
  return { name, programs: new Map([[name, { name, agent, durability: definition }]]) };
}

function toRun({ module, verification }: SingleRun, model: string | undefined): NonNullable<SingleRun['module']> {
  const { programs, name } = module ?? builtIn(model);
  if (!verification) return { programs, name };
  const program = programs.get(name)!;
  return { name, programs: new Map(programs).set(name, { ...program, agent: verified(program.agent, verification) }) };
}

async function checkSandbox({ store, runtime }: Reachable, key: ConversationKey, wanted: string): Promise<void> {
  const row = await store.forTenant(key.tenant).conversations.get(key.agent, key.id);
  const provider = row?.workspace ? (await runtime.lifecycle.get(key.tenant, row.workspace)).provider : wanted;
  if (provider !== wanted) {
    const message = `The conversation "${key.id}" has its files in the ${provider} sandbox.`;
    throw new BulkheadError('invalid_request', message, { details: `Pass --sandbox ${provider}, or another --id.` });
  }
  await runtime.workspaces.check(key.tenant, { provider });
}

/** What an earlier run left unfinished is stopped, since nobody waits for it any more. */
async function abortLeftovers({ store, runtime }: Reachable): Promise<void> {
  for (const runs of [false, true]) {
    const { items } = await store.forTenant(DEFAULT_TENANT).conversations.list({ runs, limit: 1000 });
    for (const row of items) if (row.admitted > row.settled) await runtime.conversations.abort(row);
  }
}

/** Starts one message or workflow on the server's own runtime. */
export async function startRun(run: SingleRun): Promise<StartedRun> {
  const { defaultModel, ...parts } = standaloneParts(run.env);
  const model = run.model ?? (run.module ? undefined : defaultModel);
  const { programs, name } = toRun(run, model);
  const openModel = (own: string) => parts.openModel(model ?? own);
  if (model !== undefined) openModel(model);
  const isAgentsChoice = run.module && run.provider === undefined;
  const provider = isAgentsChoice ? undefined : validate(SandboxChoice, { provider: run.provider }, 'option').provider;
  const { message: body, data: initialData, resultSchema, budget, source: sandbox } = run;
  const given = {
    kind: 'user',
    body,
    initialData,
    resultSchema,
    budget,
    sandbox,
    uid: run.mustBeNew ? null : undefined,
  };
  const delivery = name.startsWith(WORKFLOW_PREFIX) ? undefined : validate(Delivery, given, 'message');

  await using cleanUp = new AsyncDisposableStack();
  const whenInUse = `Another run with the id "${run.id}" is under way in this folder.`;
  const settings = { ...parts, programs, openModel, provider, dataDir: stateFolder(run), whenInUse };
  const { folder, variables, shells } = run;
  const opened = await openStandalone({ ...settings, folder, variables, shells }, cleanUp);
  const { conversations, runs } = opened.runtime;
  let key = { tenant: DEFAULT_TENANT, agent: name, id: run.id };
  if (provider) await checkSandbox(opened, key, provider);
  await abortLeftovers(opened);
  opened.runtime.resume();

  let submissionId: string | undefined;
  if (delivery) ({ submissionId } = await conversations.send(key, delivery));
  else key = runKey(key.tenant, await runs.start(key.tenant, programs.get(name)!.name, { input: run.data, budget }));
  const abort = () => void conversations.abort(key).catch(() => {});
  if (run.signal.aborted) abort();
  else run.signal.addEventListener('abort', abort);

  const moved = cleanUp.move();
  async function* chunks(): AsyncGenerator<Chunk> {
    await using _opened = moved;
    yield* follow(opened, key, submissionId);
  }
  return {
    chunks: chunks(),
    decide: (id, answer) => conversations.answer(key.tenant, id, 'approval', answer),
    opened,
    async workspace() {
      const { workspace } = await conversations.row(key);
      return workspace === null ? undefined : { tenant: key.tenant, workspace, signal: run.signal };
    },
  };
}
