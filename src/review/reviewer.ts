import { z } from 'zod';
import { useAgentFinish, useAgentStart, useInitialData, usePersistentState } from '../agent/hooks/conversation.ts';
import { useInstruction, useModel, useSandbox } from '../agent/hooks/resources.ts';
import { useTool } from '../agent/hooks/tools.ts';
import { Durability } from '../protocol/agents.ts';
import { AnyCaseSeverity } from '../protocol/reviews.ts';
import { Provider } from '../protocol/sandboxes.ts';
import { useAllowance } from './allowance.ts';
import { CHECK_INSTRUCTIONS, REVIEW_INSTRUCTIONS } from './instructions.ts';

const MAX_REMINDERS = 2;

/** A bad place costs a finding its anchor, and nothing more. */
const SubmittedFinding = z.object({
  path: z.string().catch('').describe("From the repository's root"),
  line: z.preprocess(Number, z.int().min(0).catch(0)),
  endLine: z.preprocess(Number, z.int().min(0).catch(0)).optional().describe('For a range of lines'),
  severity: AnyCaseSeverity,
  title: z.string().trim().min(1),
  body: z.string(),
  suggestion: z.string().optional().catch(undefined).describe('Replaces the lines from line to endLine'),
});
export type SubmittedFinding = z.infer<typeof SubmittedFinding>;

interface Task {
  instructions: string;
  /** The rest describes the tool that ends it. */
  name: string;
  description: string;
  input: z.ZodObject;
}

export const TASKS = {
  review: {
    instructions: REVIEW_INSTRUCTIONS,
    name: 'submit_review',
    description: 'Hand in the review, which ends it. If nothing is wrong, give no findings.',
    input: z.object({
      summary: z.string(),
      findings: z.array(SubmittedFinding),
      fixed: z.array(z.coerce.string()).optional().catch([]).describe('The ids of earlier findings that are now fixed'),
    }),
  },
  check: {
    instructions: CHECK_INSTRUCTIONS,
    name: 'submit_verdicts',
    description: 'Hand in your verdicts, which ends your work.',
    input: z.object({
      verdicts: z.array(
        z.object({
          finding: z.int().describe('Its number'),
          reason: z.string().describe('The evidence, with paths and lines'),
          verdict: z.enum(['stands', 'refuted']),
        }),
      ),
    }),
  },
};

const Assignment = z.strictObject({
  task: z.enum(['review', 'check']),
  model: z.string(),
  /** `local` would put the pull request's files, and the commands that they ask for, on this machine. */
  provider: Provider.refine((name) => name !== 'local', 'must isolate the reviewer, which local does not'),
  rules: z.string(),
});
export type Assignment = z.infer<typeof Assignment>;

function Reviewer(): string {
  const { task, model, provider, rules } = useInitialData<Assignment>();
  const { instructions, ...tool }: Task = TASKS[task];
  const [reminders, setReminders] = usePersistentState('reminders', MAX_REMINDERS);
  useModel(model);
  useSandbox({ provider });
  useAllowance(tool.name);
  if (rules) useInstruction(`# The project's rules\n\n${rules}`);
  // The arguments are read from the conversation afterwards.
  useTool({ ...tool, durable: true, run: () => (setReminders(0), { output: 'Received.', terminate: true }) });
  // Makes the workspace, which a later message needs when the snapshot is gone.
  useAgentStart(({ harness }) => harness.sandbox.exists('.git'));
  useAgentFinish(({ append }) => {
    if (reminders === 0) return;
    setReminders(reminders - 1);
    append({ kind: 'signal', type: 'reminder', body: `Your work is not done until you have called ${tool.name}.` });
  });
  return instructions;
}

/** The program that a runtime needs in order to review. */
export const REVIEWER = {
  name: 'bulkhead.reviewer',
  agent: Object.assign(Reviewer, { initialData: Assignment, workspaceContext: false }),
  durability: Durability.parse({ timeoutMs: 30 * 60_000 }),
};
