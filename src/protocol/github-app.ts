import { z } from 'zod';
import { Time } from './common.ts';
import { reviewChoices } from './review-jobs.ts';

export const InstallationSettings = z.strictObject({
  ...reviewChoices,
  drafts: z.boolean().default(false).describe('Review drafts too'),
  forks: z.boolean().default(false).describe("Review strangers' pull requests on public repositories too"),
});
export type InstallationSettings = z.infer<typeof InstallationSettings>;

export const Installation = z.object({
  id: z.int().describe("GitHub's"),
  account: z.string().describe('The user or organization that the App is installed on'),
  boundBy: z.string().describe('The GitHub user who connected it'),
  suspended: z.boolean(),
  settings: InstallationSettings,
  createdAt: Time,
});
export type Installation = z.infer<typeof Installation>;

export const ConnectLink = z.object({ url: z.string(), expiresAt: Time });
export type ConnectLink = z.infer<typeof ConnectLink>;
