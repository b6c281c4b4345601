import { z } from 'zod';
import { OFFSET_PATTERN, type Checkpoint, type Chunk } from '../chunks.ts';
import { Flag, Name, pageOf, PageQuery } from '../common.ts';
import { ownerFilters } from '../owners.ts';
import { NewRun, Run, RunId } from '../runs.ts';
import { defineRoute } from './route.ts';

const path = '/v1/runs/{run}';
const params = z.object({ run: RunId });
const reads = { method: 'GET', access: 'conversations:read', status: 200 } as const;
const waits = z.object({ wait: z.literal('result').optional().describe('Answer once the run has settled') });

export const runRoutes = {
  startRun: defineRoute({
    method: 'POST',
    path: '/v1/workflows/{name}',
    summary: 'Start a workflow. With `?wait=result`, the status is 200 once it has settled',
    access: 'conversations:write',
    params: z.object({ name: Name }),
    query: waits,
    body: NewRun,
    status: 202,
    reply: Run,
  }),
  listRuns: defineRoute({
    ...reads,
    path: '/v1/runs',
    summary: 'List runs, newest first, without their results',
    query: PageQuery.extend({ workflow: Name.optional(), ...ownerFilters }),
    reply: pageOf(Run),
  }),
  getRun: defineRoute({ ...reads, path, params, summary: "Read a run's state and result", query: waits, reply: Run }),
  readRunEvents: defineRoute({
    ...reads,
    path: `${path}/events`,
    params,
    summary: "Read a run's chunks, as a conversation's updates",
    query: z.object({
      offset: z.string().regex(OFFSET_PATTERN, 'must be -1 or an offset that a reply gave').default('-1'),
      live: z.enum(['long-poll', 'sse']).optional(),
      extras: Flag,
    }),
    reply: z.array(z.custom<Chunk | Checkpoint>()),
    replyTypes: ['text/event-stream'],
  }),
  abortRun: defineRoute({
    method: 'POST',
    path: `${path}/abort`,
    params,
    summary: 'Abort a run',
    access: 'conversations:write',
    status: 200,
    reply: z.object({ aborted: z.boolean() }),
  }),
  deleteRun: defineRoute({
    method: 'DELETE',
    path,
    params,
    summary: 'Stop a run, then delete it with the workspace that it created',
    access: 'conversations:write',
    audit: { action: 'run.delete' },
    status: 204,
  }),
};
