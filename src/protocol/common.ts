import { z } from 'zod';
import { BulkheadError } from './errors.ts';

export const Name = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,63}$/,
    'must be 1 to 64 letters, digits, ".", "_" or "-", starting with a letter or digit',
  );

export const VariableName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,127}$/, 'must be 1 to 128 letters, digits or "_", and not start with a digit');

/** Text that can go into a process's environment or arguments. */
export const textWithoutNul = (maxLength: number): z.ZodString =>
  z
    .string()
    .max(maxLength)
    .refine((text) => !text.includes('\0'), 'must not contain a NUL character');

/** Text that a caller chooses as a key. */
export const Label = z
  .string()
  .max(256)
  .refine((text) => text.trim() !== '', 'must not be blank')
  .refine((text) => !/[\p{Cc}\p{Cs}]/u.test(text), 'must not contain control characters');

/** An id that the server made. Any other text of this form is simply not found. */
export const Id = z.string().regex(/^[\w-]{1,64}$/, 'must be an id that a reply gave');

export const LAST_TIME = Date.UTC(9999, 0);

export const Time = z.number().describe('Milliseconds since 1970');

export const IdempotencyKey = z.string().min(1).max(256);

/** A whole number in a query string. */
export const queryNumber = (min: number, max = Number.MAX_SAFE_INTEGER) =>
  z.string().regex(/^\d+$/, 'must be a whole number').transform(Number).pipe(z.number().min(min).max(max));

/** How long a long poll waits, in a query string. */
export const queryWaitMs = queryNumber(0, 60_000);

/** A yes or no in a query string. */
export const Flag = z.stringbool({ truthy: ['1', 'true'], falsy: ['0', 'false'] }).default(false);

export const PageQuery = z.object({
  limit: queryNumber(1, 1000).default(100),
  after: Label.optional().describe("The previous page's `next`"),
});
export type PageQuery = z.infer<typeof PageQuery>;

export interface Page<Item> {
  items: Item[];
  next: string | null;
}

export const pageOf = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable() });

function describeIssue(issue: z.core.$ZodIssue): string {
  const message = issue.code === 'invalid_key' ? `the name ${issue.issues[0]?.message}` : issue.message;
  return issue.path.length > 0 ? `${z.core.toDotPath(issue.path)}: ${message}` : message;
}

/** Parses `value`, or throws an `invalid_request` that names its first few faults. */
export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, what: string): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, 5).map((issue) => describeIssue(issue).slice(0, 300));
  throw new BulkheadError('invalid_request', `Invalid ${what}: ${faults.join('; ')}`);
}
