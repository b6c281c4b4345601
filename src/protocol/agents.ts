import { z } from 'zod';
import { Budget } from './budgets.ts';
import { Name, Time, VariableName } from './common.ts';
import { HOUR_MS } from './durations.ts';
import { SandboxChoice } from './sandboxes.ts';
import { SkillDefinition } from './skills.ts';

export const DEFAULT_WAIT_MS = 24 * HOUR_MS;

export const ThinkingLevel = z.enum(['off', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max']);
export type ThinkingLevel = z.infer<typeof ThinkingLevel>;

const ModelName = z.string().min(1).max(256).describe('`provider/model`');
const Description = z.string().trim().min(1).max(4096);

export const ToolName = z.string().regex(/^[A-Za-z_][\w-]{0,63}$/, 'must be 1 to 64 letters, digits, "_" or "-"');
export const ToolPattern = z
  .string()
  .regex(/^(?=.)[\w-]{0,64}\*?$/, 'must be the name of a tool, which may end in "*"');

export const fitsTool = (pattern: string, name: string): boolean =>
  pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
export const JsonSchema = z.looseObject({});

export const Decision = z.enum(['allow', 'ask', 'deny']);
export type Decision = z.infer<typeof Decision>;

export const WaitMs = z
  .int()
  .min(1)
  .max(30 * 24 * HOUR_MS);

export const CompactionConfig = z.strictObject({
  reserveTokens: z.int().min(1).optional().describe('Compact when less than this is left of the window'),
  keepRecentTokens: z.int().min(1).optional().describe('How much of the newest history stays as it is'),
  model: ModelName.optional().describe('The model that writes the summary'),
});
export type CompactionConfig = z.infer<typeof CompactionConfig>;

export const Durability = z.strictObject({
  maxAttempts: z.int().min(1).max(1000).default(10).describe('How often a submission may start, crashes included'),
  timeoutMs: z
    .int()
    .min(1)
    .max(7 * 24 * HOUR_MS)
    .default(HOUR_MS)
    .describe('How long a submission may take, from its first start. Waiting for an answer does not count'),
});
export type Durability = z.infer<typeof Durability>;

const named = <Item extends z.ZodType<{ name: string }>>(item: Item, max: number) =>
  z
    .array(item)
    .max(max)
    .refine((items) => new Set(items.map(({ name }) => name)).size === items.length, 'must each have their own name')
    .optional();

const ClientTool = z.strictObject({
  name: ToolName,
  description: Description,
  input: JsonSchema.default({ type: 'object', properties: {} }).refine(
    ({ type }) => type === 'object',
    'must have the type "object"',
  ),
});

const Subagent = z.strictObject({
  name: Name,
  description: Description,
  instructions: z.string(),
  model: ModelName.optional(),
  thinking: ThinkingLevel.optional(),
});

const McpServer = z.strictObject({
  name: z.string(),
  url: z.string().max(2048),
  auth: z.strictObject({ secret: VariableName }).optional().describe('The secret that holds its bearer token'),
  headers: z.record(z.string(), z.string()).optional(),
  tools: z.array(z.string()).optional().describe('The only tools to use'),
  timeoutMs: z.int().optional(),
  optional: z.boolean().optional().describe('Whether the agent runs without it when it is down'),
});

export const AgentDefinition = z.strictObject({
  model: ModelName,
  instructions: z.string(),
  description: z.string().max(1000).optional(),
  thinking: ThinkingLevel.optional(),
  compaction: z
    .union([z.literal(false), CompactionConfig])
    .optional()
    .describe('False: only after an overflow'),
  sandbox: SandboxChoice.nullable().prefault({}).describe('Null for an agent with no workspace and none of its tools'),
  tools: named(ClientTool, 100).describe("Tools that the API's caller answers"),
  skills: named(SkillDefinition, 100),
  subagents: named(Subagent, 20),
  mcp: named(McpServer, 10),
  approvals: z
    .record(ToolPattern, Decision)
    .refine((rules) => Object.keys(rules).length <= 256, 'can have at most 256 rules')
    .optional()
    .describe('By tool name, which may end in `*`. Default: allow'),
  waitMs: WaitMs.default(DEFAULT_WAIT_MS).describe("How long to wait for an approval or a client's answer"),
  budget: Budget.optional(),
  ...Durability.shape,
});
export type AgentDefinition = z.infer<typeof AgentDefinition>;

const record = { name: Name, createdAt: Time, updatedAt: Time };

export const Agent = AgentDefinition.extend(record);
export type Agent = z.infer<typeof Agent>;

/** A definition, or an agent as it was read, so that one can be read, changed and put back. */
export const AgentBody = AgentDefinition.extend(z.object(record).partial().shape);

export const Program = z.object({
  name: Name,
  kind: z.enum(['agent', 'workflow']),
  description: z.string().optional(),
});
export type Program = z.infer<typeof Program>;
