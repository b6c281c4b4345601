import { z } from 'zod';
import { textWithoutNul, VariableName } from './common.ts';

const line = (length: number) =>
  z
    .string()
    .trim()
    .min(1)
    .max(length)
    .regex(/^\P{Cc}*$/u, 'must be one line');

export const NewPullRequest = z.strictObject({
  title: line(256).describe("Also the commit's message"),
  body: textWithoutNul(65_000).optional().describe('Markdown, posted as it is'),
  branch: line(200).optional().describe('A new branch. Default: one under `bulkhead/` that is named after the change'),
  base: line(200).optional().describe('Default: the branch that the files came from, or else the default branch'),
  draft: z.boolean().optional(),
  author: z
    .strictObject({ name: line(100).regex(/[\p{L}\p{N}]/u, 'must have a letter or a digit'), email: line(254) })
    .optional(),
  secret: VariableName.optional().describe("The secret that holds the token. Default: the workspace's `git.secret`"),
});
export type NewPullRequest = z.infer<typeof NewPullRequest>;

export const PullRequest = z.object({
  number: z.int(),
  url: z.string(),
  branch: z.string(),
  base: z.string(),
  commit: z.string(),
});
export type PullRequest = z.infer<typeof PullRequest>;
