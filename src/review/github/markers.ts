import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { z } from 'zod';
import { Finding } from '../../protocol/reviews.ts';

// All that one review tells the next is kept on the pull request, in a hidden marker at the start of our comments.

const MARKER = /^<!-- bulkhead:(finding|summary) ([\w+/=]+) -->\s*/;
const MAX_INFLATED_BYTES = 4 * 1024 * 1024;

const Commit = z.string().regex(/^[0-9a-f]{40,64}$/);

export const Recorded = Finding.omit({ inline: true }).extend({
  id: z.string(),
  /** The commit that its path, lines and code are from. */
  head: Commit,
  /** Names the report that it was posted with. */
  report: z.string(),
  fixedIn: Commit.optional(),
});
export type Recorded = z.infer<typeof Recorded>;

const Summary = z.object({
  /** What was reviewed. Absent if the next review must take in the whole change. */
  head: Commit.optional(),
  /** The branch that the change was compared with. */
  base: z.string().optional(),
  text: z.string(),
  unreviewed: z.array(z.string()),
  /** Those with no inline comment of their own. */
  findings: z.array(Recorded),
});
export type Summary = z.infer<typeof Summary>;

const marker = (kind: string, value: unknown): string =>
  `<!-- bulkhead:${kind} ${deflateRawSync(JSON.stringify(value)).toString('base64')} -->\n\n`;

function read<T>(kind: string, schema: z.ZodType<T>, body: string): T | undefined {
  const match = MARKER.exec(body);
  if (match?.[1] !== kind) return undefined;
  try {
    const json = inflateRawSync(Buffer.from(match[2]!, 'base64'), { maxOutputLength: MAX_INFLATED_BYTES });
    return schema.parse(JSON.parse(json.toString()));
  } catch {
    return undefined;
  }
}

export const findingMarker = (finding: Recorded): string =>
  marker('finding', Recorded.omit({ suggestion: true }).parse(finding));
export const summaryMarker = (summary: Summary): string => marker('summary', Summary.parse(summary));

/** Anyone can write a marker, so check the comment's author first. */
export const findingIn = (body: string): Recorded | undefined => read('finding', Recorded, body);
export const summaryIn = (body: string): Summary | undefined => read('summary', Summary, body);

export const isSummary = (body: string): boolean => body.startsWith('<!-- bulkhead:summary ');
export const withoutMarker = (body: string): string => body.replace(MARKER, '');
