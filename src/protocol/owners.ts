import { z } from 'zod';
import { Label } from './common.ts';

const MAX_LABELS = 32;
const LABEL_NAME = /^[A-Za-z0-9][\w./-]{0,63}$/;

export const Owner = Label.describe("The id of one of the tenant's end users");

export const Labels = z
  .record(z.string().regex(LABEL_NAME, 'must be 1 to 64 letters, digits, ".", "/", "_" or "-"'), Label)
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `can be at most ${MAX_LABELS}`);
export type Labels = z.infer<typeof Labels>;

const LabelFilter = z
  .string()
  .regex(/^[\w./-]+(=[^\p{Cc}\p{Cs}]+)?$/u, 'must be NAME or NAME=VALUE')
  .max(400);

/** The fields of a list's query that choose by owner and labels. */
export const ownerFilters = {
  owner: Owner.optional(),
  label: z.array(LabelFilter).max(MAX_LABELS).default([]).describe('NAME or NAME=VALUE. All must match'),
};

export interface OwnerFilter {
  owner?: string;
  /** Each is NAME or NAME=VALUE. */
  label?: readonly string[];
}
