import { hash } from 'node:crypto';
import type { z } from 'zod';
import type { Caps } from '../protocol/budgets.ts';
import { BulkheadError, isErrorOf, type ErrorBody } from '../protocol/errors.ts';
import type { Settlement } from '../protocol/messages.ts';
import type { Usage } from '../protocol/usage.ts';
import { readWholeHistory } from '../runtime/conversations/history.ts';
import type { ConversationKey } from '../store/schema.ts';
import { REVIEWER, TASKS, type Assignment } from './reviewer.ts';
import type { Engine, ReviewRequest } from './types.ts';

type Task = Assignment['task'];

export interface Outcome<Name extends Task> {
  key: ConversationKey;
  /** One for each call. Empty only with an error. */
  submitted: z.infer<(typeof TASKS)[Name]['input']>[];
  error: ErrorBody | undefined;
  usage: Usage;
}

export interface Job {
  body: string;
  assignment: Omit<Assignment, 'task'>;
}

const keyOf = (tenant: string, id: string, task: Task, at: number): ConversationKey => ({
  tenant,
  agent: REVIEWER.name,
  id: `${id}.${task === 'check' ? 'check-' : ''}${at + 1}`,
});

const snapshotIdOf = (id: string): string => `snap_${hash('sha256', id).slice(0, 28)}`;

async function outcomeOf<Name extends Task>(
  { store, runtime: { conversations } }: Engine,
  key: ConversationKey,
  task: Name,
  signal: AbortSignal,
): Promise<Outcome<Name>> {
  await conversations.idle(key, signal);
  const queries = store.forTenant(key.tenant).conversations;
  const row = await conversations.row(key);
  const [first] = await queries.settlements(row);
  const { submissionId, outcome, error } = JSON.parse(first!.body) as Settlement;
  if (outcome === 'aborted') throw new BulkheadError('submission_aborted', 'The review was aborted.');

  const { name, input } = TASKS[task];
  const submitted = (await readWholeHistory(queries, row)).messages
    .flatMap((message) => (message.submissionId === submissionId ? message.parts : []))
    .flatMap((part) =>
      part.type === 'dynamic-tool' && part.toolName === name && part.state === 'output-available'
        ? [input.parse(part.input) as Outcome<Name>['submitted'][number]]
        : [],
    );
  const silence = new BulkheadError('result_unavailable', `The model ended without a valid call of ${name}.`).toJSON();
  const usage = JSON.parse(first!.usage) as Usage;
  return { key, submitted, error: submitted.length > 0 ? undefined : (error ?? silence), usage };
}

function partOf({ costUsd, tokens, turns }: Caps, part: number): Caps {
  const whole = (cap: number | undefined) => cap && Math.floor(cap * part + 1e-9);
  return { costUsd: costUsd && costUsd * part, tokens: whole(tokens), turns: whole(turns) };
}

/** Runs a conversation for each job, all at once. One that exists is waited for, and not started again. */
export async function converse<Name extends Task>(
  engine: Engine,
  { tenant, id, caps, signal }: Pick<ReviewRequest, 'tenant' | 'id' | 'caps' | 'signal'>,
  task: Name,
  jobs: Job[],
  partOfCaps: number,
): Promise<Outcome<Name>[]> {
  const keys = jobs.map((_, at) => keyOf(tenant, id, task, at));
  const budget = caps && { submission: partOf(caps, partOfCaps / jobs.length) };
  // In order, so that the numbers in use have no gaps.
  for (const [at, { body, assignment }] of jobs.entries()) {
    signal.throwIfAborted();
    const start = { initialData: { ...assignment, task }, sandbox: { snapshot: snapshotIdOf(id) }, uid: null };
    await engine.runtime.conversations
      .send(keys[at]!, { kind: 'user', body, ...start, budget, idempotencyKey: task })
      .catch((error: unknown) => {
        // It was worded otherwise, as by the version before an upgrade.
        if (!isErrorOf(error, 'submission_conflict')) throw error;
      });
  }
  signal.throwIfAborted();
  return Promise.all(keys.map((key) => outcomeOf(engine, key, task, signal)));
}

/** Every conversation of a review, those of its second pass included. Delete the last first. */
export async function conversationsOf({ store }: Engine, tenant: string, id: string): Promise<ConversationKey[]> {
  const keys: ConversationKey[] = [];
  for (const task of ['review', 'check'] as const) {
    for (let at = 0; ; at++) {
      const key = keyOf(tenant, id, task, at);
      if (!(await store.forTenant(tenant).conversations.get(key.agent, key.id))) break;
      keys.push(key);
    }
  }
  return keys;
}

/** Stops a review's work, whoever started it. */
export async function abortReview(engine: Engine, tenant: string, id: string): Promise<void> {
  for (const key of await conversationsOf(engine, tenant, id)) await engine.runtime.conversations.abort(key);
  await engine.store.forTenant(tenant).snapshots.delete(snapshotIdOf(id));
}

/** Makes a tree the files that the review's conversations start with. */
export async function keepSnapshot(
  { store, runtime }: Engine,
  tenant: string,
  id: string,
  tree: string,
): Promise<void> {
  const { snapshots } = store.forTenant(tenant);
  if (await snapshots.get(snapshotIdOf(id))) return;
  const { size: bytes, count: entries } = await runtime.trees.of(tenant).folder(tree);
  const origin = { name: `review ${id}`, owner: null, workspaceId: 'none', createdAt: Date.now() };
  await snapshots.insert({ id: snapshotIdOf(id), tree, bytes, entries, ...origin });
}

/** Unless a conversation has yet to make its workspace from it. */
export async function dropSnapshot(engine: Engine, tenant: string, id: string): Promise<void> {
  for (const key of await conversationsOf(engine, tenant, id)) {
    const { workspace, settled } = await engine.runtime.conversations.row(key);
    if (workspace === null && settled === 0) return;
  }
  await engine.store.forTenant(tenant).snapshots.delete(snapshotIdOf(id));
}
