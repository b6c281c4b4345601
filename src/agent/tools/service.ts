import { z } from 'zod';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Service } from '../../protocol/services.ts';
import { toolInput } from './input.ts';
import { endOfLog, MAX_BYTES, withNote } from './output.ts';
import { defineTool, type Tool } from './tool.ts';

export const SERVICE_TOOL = 'service';
/** Enough to say why a start failed. */
const FAILURE_BYTES = 4000;

/** The services of the conversation's workspace. Each method wakes it. */
export interface ServiceAccess {
  list(signal: AbortSignal): Promise<Service[]>;
  /** With the end of the output of its latest run. */
  read(name: string, signal: AbortSignal): Promise<{ service: Service; text: string; skipped: boolean }>;
  /** Waits a while for it to be ready. */
  restart(name: string, signal: AbortSignal): Promise<void>;
}

const input = toolInput({
  action: z.enum(['list', 'logs', 'restart']),
  name: z.string().optional().describe('For logs and restart'),
});

export function describeService({ name, port, state, error }: Service): string {
  const reason = error && (state === 'ready' || state === 'starting' ? ` Its last run ended: ${error}` : ` ${error}`);
  return `${name}${port ? ` (port ${port})` : ''} is ${state}.${reason ?? ''}`;
}

export function serviceTool(names: readonly string[], services: ServiceAccess): Tool<z.output<typeof input>> {
  return defineTool({
    name: SERVICE_TOOL,
    description:
      `The workspace keeps these services running, so do not start them yourself: ${names.join(', ')}. ` +
      "List them with their states and ports, read the end of one's logs, or restart one.",
    input,
    readOnly: false,
    // A restart runs files that the model can have changed.
    likeBash: true,
    async run({ action, name }, { signal }) {
      if (action === 'list') {
        const all = await services.list(signal);
        return all.map((service) => `${describeService(service)} Command: ${service.command}`).join('\n') || 'None.';
      }
      if (!name) throw new BulkheadError('invalid_request', `Give the name of the service: ${names.join(', ')}.`);
      if (action === 'restart') await services.restart(name, signal);
      const { service, ...log } = await services.read(name, signal);
      if (action === 'restart' && service.state === 'ready') return describeService(service);
      return withNote(endOfLog(log, action === 'logs' ? MAX_BYTES : FAILURE_BYTES), describeService(service));
    },
  });
}
