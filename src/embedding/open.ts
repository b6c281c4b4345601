import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import type { Agent } from '../agent/hooks/types.ts';
import { isWorkflow, type Workflow } from '../agent/hooks/workflow.ts';
import type { OpenModel } from '../agent/models/model.ts';
import { loadModules, type LoadedModules } from '../control-plane/modules/load.ts';
import { toPrograms } from '../control-plane/programs.ts';
import { openStandalone, standaloneParts } from '../control-plane/standalone.ts';
import { joinSdk } from '../platform/telemetry/index.ts';
import { Name, validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { hasWork } from '../runtime/conversations/leases.ts';
import { keyText } from '../store/group-commit.ts';
import type { Store } from '../store/store.ts';
import type { StartOptions } from './start.ts';

const aFunction = z.custom<Agent>((value) => typeof value === 'function');
const aWorkflow = z.custom<Workflow>(isWorkflow);
const name = Name.optional();

const Options = z.strictObject({
  agents: z
    .array(
      z.union(
        [aFunction, z.strictObject({ agent: aFunction, name }), z.string(), z.instanceof(URL)],
        'must be an agent function, { agent, name } or a path',
      ),
    )
    .optional(),
  workflows: z
    .array(z.union([aWorkflow, z.strictObject({ workflow: aWorkflow, name })], 'must come from defineWorkflow()'))
    .optional(),
  dataDir: z.string().min(1).optional(),
  env: z.custom((value) => typeof value === 'object', 'must be an object').optional(),
  models: z.record(z.string(), z.union([aFunction, z.object({ model: aFunction })], 'must be a model')).optional(),
});

function checkNames(kind: string, named: { name: string }[]): void {
  for (const [at, { name }] of named.entries()) {
    const isTwin = named.findIndex((other) => other.name === name) < at;
    if (Name.safeParse(name).success && !isTwin) continue;
    const fault = isTwin ? `Two ${kind}s are named "${name}".` : `One of the ${kind}s has no valid name.`;
    throw new BulkheadError('invalid_request', fault, { details: `Pass it to start() as { ${kind}, name }.` });
  }
}

async function gather({ agents = [], workflows = [] }: StartOptions): Promise<LoadedModules> {
  const all: LoadedModules = { agents: [], workflows: [] };
  const file = 'start()';
  for (const entry of agents) {
    if (typeof entry === 'string' || entry instanceof URL) {
      const loaded = await loadModules(entry instanceof URL ? fileURLToPath(entry) : entry);
      all.agents.push(...loaded.agents);
      all.workflows.push(...loaded.workflows);
    } else {
      const { agent, name } = typeof entry === 'function' ? { agent: entry, name: undefined } : entry;
      all.agents.push({ agent, file, name: name ?? agent.agentName ?? agent.name });
    }
  }
  for (const entry of workflows) {
    const workflow = 'workflow' in entry ? entry.workflow : entry;
    all.workflows.push({ workflow, file, name: entry.name ?? workflow.name ?? '' });
  }
  if (all.agents.length + all.workflows.length === 0)
    throw new BulkheadError('invalid_request', 'start() needs at least one agent or workflow.');
  checkNames('agent', all.agents);
  checkNames('workflow', all.workflows);
  return all;
}

/** Returns a wait until nothing runs or is queued. What waits for an answer could do so for ever, and does not count. */
function watchWork(store: Store): (maxMs: number) => Promise<void> {
  const busy = new Set<string>();
  let onIdle = (): void => {};
  store.commits.on('commit', ({ key, conversation: row }) => {
    if (row && hasWork(row) && row.waiting_until === null) busy.add(keyText(key));
    else if (busy.delete(keyText(key)) && busy.size === 0) onIdle();
  });
  return async (maxMs) => {
    await store.commits.idle();
    if (busy.size === 0) return;
    const idle = Promise.withResolvers<void>();
    onIdle = idle.resolve;
    using _deadline = setTimeout(idle.resolve, maxMs);
    await idle.promise;
  };
}

/** The work of `start()`, which a program that only defines agents never loads. */
export async function open(options: StartOptions): Promise<AsyncDisposableStack> {
  validate(Options, options, 'options of start()');
  const programs = toPrograms(await gather(options));
  const { config, guard, openModel: openBuiltIn } = standaloneParts(options.env ?? process.env);
  await joinSdk(config.env);
  const own = new Map(Object.entries(options.models ?? {}));
  function openModel(name: string): OpenModel {
    const model = own.get(name) ?? own.get('*');
    if (!model) return openBuiltIn(name);
    return typeof model === 'function' ? { model, contextWindow: undefined } : model;
  }

  await using cleanUp = new AsyncDisposableStack();
  const dataDir = options.dataDir && resolve(options.dataDir);
  const whenInUse = `Another process is using ${dataDir}.`;
  const settings = { programs, config, guard, openModel, dataDir, whenInUse, folder: process.cwd() };
  const { store, runtime } = await openStandalone(settings, cleanUp);
  const untilIdle = watchWork(store);
  cleanUp.defer(() => untilIdle(config.drainMs));
  runtime.resume();
  return cleanUp.move();
}
