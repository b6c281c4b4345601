import { OFFLINE_SHELL, type ModelCatalog } from '../agent/models/catalog.ts';
import { AgentDefinition } from '../protocol/agents.ts';
import { NewTenant } from '../protocol/tenants.ts';
import type { Store } from '../store/store.ts';

export const DEFAULT_TENANT = 'default';
export const DEFAULT_AGENT = 'coder';

export const CODER_INSTRUCTIONS =
  'You are a coding agent with a workspace of files and a shell. Look at the code before you change it, make the ' +
  'smallest change that does the job, and check your work by running it where you can. When you are done, say ' +
  'briefly what you did and what you could not verify.';

/**
 * On a first start, creates the default tenant and its agent. An agent that is still the offline stand-in, as we made
 * it, gets a real model once the operator has one. Returns that agent's model, unless it has been deleted.
 */
export async function bootstrap(store: Store, models: ModelCatalog): Promise<string | undefined> {
  // Once deleted, it stays so.
  if (await store.transitions.isSealed(DEFAULT_TENANT)) return undefined;
  const { agents } = store.forTenant(DEFAULT_TENANT);
  const model = models.defaultModel() ?? OFFLINE_SHELL;
  const coder = AgentDefinition.parse({ model, instructions: CODER_INSTRUCTIONS });
  if (!(await store.tenants.get(DEFAULT_TENANT))) {
    // The tenant comes last, as the sign that this is done.
    await agents.put(DEFAULT_AGENT, coder);
    await store.tenants.create(
      NewTenant.parse({ id: DEFAULT_TENANT, operatorModels: true, programs: ['*'], network: 'all' }),
    );
  }
  const agent = await agents.get(DEFAULT_AGENT);
  const untouched =
    agent?.model === OFFLINE_SHELL && agent.instructions === CODER_INSTRUCTIONS && agent.createdAt === agent.updatedAt;
  return untouched && model !== OFFLINE_SHELL ? (await agents.put(DEFAULT_AGENT, coder)).model : agent?.model;
}
