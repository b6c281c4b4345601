import { z } from 'zod';
import { Time } from './common.ts';
import { MINUTE_MS } from './durations.ts';

export const MAX_PREVIEWS = 20;
export const DEFAULT_LINK_MS = 60 * MINUTE_MS;
const MAX_LINK_MS = 7 * 24 * 60 * MINUTE_MS;

export const NewPreview = z.strictObject({
  port: z.int().min(1).max(65_535),
  public: z
    .boolean()
    .optional()
    .describe('Whether `url` works without a link. Default: false, or what it was if the preview is open'),
  expiresInMs: z.int().min(1000).max(MAX_LINK_MS).optional().describe('How long the link works. Default: an hour'),
  path: z
    .string()
    .max(2048)
    .regex(/^\/(?![/\\])[^\p{Cc}\p{Cs}]*$/u, 'must start with one "/", and have no control characters')
    .optional()
    .describe('The page that the link leads to. Default: /'),
});
export type NewPreview = z.infer<typeof NewPreview>;

export const Preview = z.object({
  port: z.int(),
  url: z.string().describe("The preview's own origin. Unless it is public, a browser has to have followed a link"),
  public: z.boolean(),
  createdAt: Time,
});
export type Preview = z.infer<typeof Preview>;

export const OpenedPreview = Preview.extend({
  link: z.string().describe('Lets in whoever has it, in a tab or an iframe. It is not shown again'),
  token: z.string().describe("The link's secret, for a program to send in the header Bulkhead-Preview-Token"),
  expiresAt: Time.describe('When the link, and all that was opened with it, stops working'),
});
export type OpenedPreview = z.infer<typeof OpenedPreview>;
