// What the server and a child say to each other. A child imports only the types.
import { z } from 'zod';
import type { ResponseHead } from '../../connectors/egress/egress.ts';
import type { GrepQuery } from '../../connectors/sandbox.ts';
import { ERROR_STATUS, type ErrorType } from '../../protocol/errors.ts';
import { isHash, MAX_FOLDER_BYTES } from '../../store/trees/format.ts';

export interface ExecJob {
  kind: 'exec';
  root: string;
  command: string;
  cwd: string;
  env: Record<string, string>;
  stdin: Uint8Array | undefined;
  timeoutMs: number;
}

export interface GrepJob {
  kind: 'grep';
  root: string;
  query: GrepQuery;
}

/** `code` is an error type with its `message`, `timeout`, or the system's name for a fault of the connection. */
export interface Failure {
  code: string;
  message?: string;
}

export type Part = ResponseHead | Uint8Array | Failure;

/** The next part of a response, or none at its end. */
export interface Answer {
  kind: 'answer';
  exchange: number;
  part: Part | undefined;
}

export type ToChild =
  | ExecJob
  | GrepJob
  | Answer
  /** The first of the blobs asked for, as many as fit a message. */
  | { kind: 'blobs'; blobs: Buffer[] }
  | { kind: 'stop' };

const hash = z.string().refine(isHash);
/** It is only looked up among those that the job may have, and a search asks for very many. */
const askedFor = z.string().max(64);
const bytes = z.instanceof(Buffer);
const newBlobs = z.array(bytes.refine((blob) => blob.length <= MAX_FOLDER_BYTES));
/** The folders that the job has looked into since it last said so, each after the one that holds it. */
const opened = z.array(hash);
const grepLine = z.object({ path: z.string(), line: z.int(), text: z.string(), matches: z.boolean() });

const request = z.object({
  url: z.string(),
  method: z.string(),
  headers: z.array(z.tuple([z.string(), z.string()])),
  body: z.custom<Uint8Array>((body) => body instanceof Uint8Array).optional(),
  redirected: z.boolean().optional(),
});

const fromChild = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('get'), opened, hashes: z.array(askedFor) }),
  z.object({ kind: z.literal('put'), blobs: newBlobs }),
  z.object({ kind: z.literal('output'), stream: z.enum(['stdout', 'stderr']), bytes }),
  z.object({ kind: z.literal('resting'), resting: z.boolean() }),
  z.object({ kind: z.literal('request'), exchange: z.int(), request }),
  z.object({ kind: z.literal('more') }),
  z.object({ kind: z.literal('hang up') }),
  // The last message of a job is one of these.
  z.object({ kind: z.literal('ended'), exitCode: z.int().nullable(), tree: hash, opened, blobs: newBlobs }),
  z.object({ kind: z.literal('found'), items: z.array(grepLine), more: z.boolean() }),
  z.object({ kind: z.literal('refused'), type: z.enum(Object.keys(ERROR_STATUS) as ErrorType[]), message: z.string() }),
]);

/** A child runs tenants' scripts, so what it says is checked. */
export const numberedFromChild = z.tuple([z.int(), fromChild]);

export type FromChild = z.output<typeof fromChild>;

export type NetworkMessage = Extract<FromChild, { kind: 'request' | 'more' | 'hang up' }>;

/** A child can hold several jobs, so each message goes with its job's number. */
export type Numbered<Message> = [job: number, message: Message];
