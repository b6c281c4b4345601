import { jsonAgent } from '../agent/hooks/json-agent.ts';
import { MODEL_SETTING_NAMES, type ModelCatalog } from '../agent/models/catalog.ts';
import type { AddressGuard } from '../platform/address-guard.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { WORKFLOW_PREFIX } from '../protocol/runs.ts';
import type { Tenant } from '../protocol/tenants.ts';
import { REVIEWER } from '../review/reviewer.ts';
import type { AgentSource } from '../runtime/agent-source.ts';
import type { Store } from '../store/store.ts';
import { maskingWhatLooksSecret, NO_VARIABLES, resolveVariables, secretFor } from '../tenants/policy.ts';
import type { Secrets } from '../tenants/secrets.ts';
import { checkActive, type Tenants } from '../tenants/tenants.ts';
import type { OperatorProgram, Programs } from './programs.ts';

export const agentNotFound = (name: string): BulkheadError =>
  new BulkheadError('agent_not_found', `The agent "${name}" does not exist.`, {
    details: `Define it with PUT /v1/agents/${name}. One of the operator's has to be among the tenant's programs.`,
  });

export const workflowNotFound = (name: string): BulkheadError =>
  new BulkheadError(
    'workflow_not_found',
    `The workflow "${name}" does not exist, or is not among the tenant's programs.`,
  );

export const mayRun = ({ programs }: Tenant, { name }: OperatorProgram): boolean =>
  programs.includes(name) || programs.includes('*');

interface Sources {
  store: Store;
  tenants: Tenants;
  secrets: Secrets;
  models: ModelCatalog;
  programs: Programs;
  guard: AddressGuard;
}

/** The reviewer, the operator's programs that a tenant has been granted, and then the agents that it defined as JSON. */
export function agentSource({ store, tenants, secrets, models, programs, guard }: Sources): AgentSource {
  return async (id, name) => {
    const [tenant, modelSecrets] = await Promise.all([tenants.get(id), secrets.read(id, MODEL_SETTING_NAMES)]);
    checkActive(tenant);
    const access = { operatorModels: tenant.operatorModels, secrets: modelSecrets };
    const openModel = (model: string) => models.openWithWindow(model, access);
    if (name === REVIEWER.name) return { ...REVIEWER, openModel, resolveVariables: async () => NO_VARIABLES };
    const program = programs.get(name);
    if (program && mayRun(tenant, program)) {
      return {
        ...program,
        openModel,
        resolveVariables: async (env) => maskingWhatLooksSecret(await resolveVariables(tenants, id, env)),
      };
    }
    if (name.startsWith(WORKFLOW_PREFIX)) throw workflowNotFound(name.slice(WORKFLOW_PREFIX.length));

    const definition = await store.forTenant(id).agents.get(name);
    if (!definition) throw agentNotFound(name);
    // What would fail is refused before the message is accepted.
    const { sandbox, maxAttempts, timeoutMs } = definition;
    if (sandbox && !sandbox.workspace) tenants.checkGrant(tenant, sandbox.provider);
    openModel(definition.model);
    const variables = sandbox ? await resolveVariables(tenants, id, sandbox.env) : NO_VARIABLES;
    const agent = jsonAgent(definition, (secret, url) => secretFor(tenants, id, secret, url));
    return { agent, durability: { maxAttempts, timeoutMs }, guard, openModel, resolveVariables: async () => variables };
  };
}
