import type { Agent } from '../agent/hooks/types.ts';
import type { Workflow } from '../agent/hooks/workflow.ts';
import { callingHost } from '../agent/session/caller.ts';
import type { Host } from '../agent/session/host.ts';
import { reachable, type Reachable } from '../control-plane/in-process.ts';
import { Name, validate } from '../protocol/common.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { WORKFLOW_PREFIX } from '../protocol/runs.ts';

export interface Located {
  host: Reachable;
  tenant: string;
  name: string;
  /** The run whose code is asking, if it is the same tenant's. */
  sender: Host | undefined;
}

function nameIn({ programs, soleTenant }: Reachable, target: Agent | Workflow | string, kind: 'agent' | 'workflow') {
  if (typeof target === 'string') {
    // On a server, it may be one of the tenant's own.
    const isKnown = !soleTenant || programs.has(kind === 'workflow' ? WORKFLOW_PREFIX + target : target);
    return isKnown ? validate(Name, target, `name of the ${kind}`) : undefined;
  }
  return programs.values().find(({ agent, workflow }) => (workflow ?? agent) === target)?.name;
}

/** Finds the runtime that has an agent or a workflow, and the tenant to act for. Call it before any `await`. */
export function locate(target: Agent | Workflow | string, kind: 'agent' | 'workflow', named?: string): Located {
  if (reachable.size === 0) {
    const details = 'Call start() first. In a module that a server loads, wait until it has loaded.';
    throw new BulkheadError('runtime_unavailable', 'Bulkhead is not running in this process.', { details });
  }
  const found = [...reachable].flatMap((host) => {
    const name = nameIn(host, target, kind);
    return name === undefined ? [] : { host, name };
  });
  const subject = `The ${kind} ${typeof target === 'string' ? target : (target?.name ?? '')}`.trim();
  if (found.length > 1) throw new BulkheadError('invalid_request', `${subject} is in two servers of this process.`);
  if (!found[0]) {
    const details = `Pass it to start(), or export it from a module that begins with 'use ${kind}'.`;
    throw new BulkheadError(`${kind}_not_found`, `${subject} has not been started.`, { details });
  }
  const caller = callingHost();
  const tenant = named ?? caller?.tenant ?? found[0].host.soleTenant;
  if (tenant === undefined) {
    const details = 'Pass `tenant`. It can be left out only while a tool, an event hook or a workflow is running.';
    throw new BulkheadError('invalid_request', 'There is no tenant to act for.', { details });
  }
  return {
    ...found[0],
    tenant: validate(Name, tenant, 'tenant'),
    sender: caller?.tenant === tenant ? caller : undefined,
  };
}
