import { telemetry } from '../platform/telemetry/index.ts';
import { OTHER } from '../platform/telemetry/metrics.ts';
import type { ToolCall } from './history.ts';
import type { CallOutcome } from './tool-call.ts';
import type { Tool } from './tools/tool.ts';
import { Waiting } from './waiting.ts';

const BUILT_IN_TOOLS = new Set([
  'read',
  'write',
  'edit',
  'grep',
  'glob',
  'bash',
  'background',
  'task',
  'activate_skill',
]);
const MAX_ID_LENGTH = 100;

export function traceTool(
  call: ToolCall,
  tools: readonly Tool[],
  execute: () => Promise<CallOutcome>,
): Promise<CallOutcome> {
  if (!telemetry) return execute();
  // A name that no tool has is the model's own text.
  const name = tools.some((tool) => tool.name === call.name) ? call.name : OTHER;
  return telemetry.span(
    {
      name: `execute_tool ${name}`,
      duration: 'gen_ai.execute_tool.duration',
      labels: { 'gen_ai.tool.name': BUILT_IN_TOOLS.has(name) ? name : OTHER },
      attributes: {
        'gen_ai.operation.name': 'execute_tool',
        'gen_ai.tool.name': name,
        'gen_ai.tool.type': 'function',
        'gen_ai.tool.call.id': call.id.slice(0, MAX_ID_LENGTH),
      },
      unwinds: Waiting,
    },
    async (span) => {
      const outcome = await execute();
      if (outcome.isError) span.fail(outcome.fault ? 'internal_error' : 'tool_error');
      return outcome;
    },
  );
}

export function traceSubagent<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
  if (!telemetry) return work();
  const attributes = { 'gen_ai.operation.name': 'invoke_agent', 'gen_ai.agent.name': name };
  return telemetry.span({ name: `invoke_agent ${name}`, attributes, unwinds: Waiting }, work);
}
