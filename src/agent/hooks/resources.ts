import { z } from 'zod';
import { CompactionConfig, ThinkingLevel } from '../../protocol/agents.ts';
import { Budget } from '../../protocol/budgets.ts';
import { Name } from '../../protocol/common.ts';
import { SandboxChoice } from '../../protocol/sandboxes.ts';
import { defineMcpConnection, type McpConnectionDefinition } from '../mcp/definition.ts';
import { defineSkill, type Skill } from '../skills/skill.ts';
import { check } from './check.ts';
import { frameFor, misuse, rootFrameFor, type ModelChoice } from './frame.ts';
import type { SubagentDefinition } from './types.ts';

const ModelOptions = z.strictObject({
  thinkingLevel: ThinkingLevel.optional(),
  compaction: z.union([z.literal(false), CompactionConfig]).optional(),
});

/** `name` is `provider/model`. It is read when a submission starts. */
export function useModel(name: string, options: Omit<ModelChoice, 'name'> = {}): void {
  const frame = rootFrameFor('useModel');
  if (frame.model) throw misuse('useModel() was called twice.', 'Call it once in each render.');
  frame.model = { name: check(z.string(), name, 'model'), ...check(ModelOptions, options, 'options of useModel()') };
}

/**
 * Caps what a submission or the whole conversation may spend, with its subagents. Of several, the lowest holds.
 *
 * @example
 * useBudget({ submission: { turns: 40 }, conversation: { costUsd: 5 } });
 */
export function useBudget(budget: Budget): void {
  rootFrameFor('useBudget').budgets.push(check(Budget, budget, 'budget'));
}

export type SandboxSettings = Omit<z.input<typeof SandboxChoice>, 'provider'>;

/** Gives the agent a workspace, with the tools for it. A conversation keeps the provider that it first used. */
export function useSandbox(choice: z.input<typeof SandboxChoice>, options?: never): void {
  const frame = rootFrameFor('useSandbox');
  if (options !== undefined)
    throw misuse('useSandbox() takes one argument.', "Give settings to the provider's function.");
  if (frame.sandbox) throw misuse('useSandbox() was called twice.', 'Call it at most once in each render.');
  frame.sandbox = check(SandboxChoice, choice, 'sandbox');
}

/** For a provider that has no function of its own below. */
export const sandbox = (provider: string, settings: SandboxSettings = {}): z.input<typeof SandboxChoice> => ({
  ...settings,
  provider,
});

export const virtual = (settings?: SandboxSettings) => sandbox('virtual', settings);
export const local = (settings?: SandboxSettings) => sandbox('local', settings);
export const jail = (settings?: SandboxSettings) => sandbox('jail', settings);
export const e2b = (settings?: SandboxSettings) => sandbox('e2b', settings);
export const daytona = (settings?: SandboxSettings) => sandbox('daytona', settings);
export const modal = (settings?: SandboxSettings) => sandbox('modal', settings);
export const vercel = (settings?: SandboxSettings) => sandbox('vercel', settings);

/** Adds text after the instructions that the agent returns. */
export function useInstruction(text: string): void {
  frameFor('useInstruction').instructions.push(check(z.string().trim().min(1), text, 'instruction'));
}

export function useSkill(skill: Skill): void {
  const frame = frameFor('useSkill');
  const checked = defineSkill(skill);
  frame.claim('skill', checked.name);
  frame.skills.push(checked);
}

const Subagent = z.strictObject({
  name: Name,
  description: z.string().trim().min(1),
  agent: z.custom((value) => typeof value === 'function', 'must be an agent function'),
  model: z.string().optional(),
  thinkingLevel: ThinkingLevel.optional(),
});

export function defineSubagent(subagent: SubagentDefinition): SubagentDefinition {
  check(Subagent, subagent, 'subagent');
  return subagent;
}

/** A subagent with the workspace's tools, and no instructions of its own. */
export const GeneralSubagent: SubagentDefinition = {
  name: 'general',
  description: 'Does any self-contained task in the workspace.',
  agent() {},
};

export function useSubagent(subagent: SubagentDefinition): void {
  const frame = frameFor('useSubagent');
  frame.claim('subagent', defineSubagent(subagent).name);
  frame.subagents.push(subagent);
}

/** Connects when a submission starts, and adds the server's tools as `mcp__NAME__TOOL`. */
export function useMcpConnection(definition: McpConnectionDefinition): void {
  const frame = rootFrameFor('useMcpConnection');
  frame.claim('MCP server', defineMcpConnection(definition).name);
  frame.mcp.push(definition);
}
