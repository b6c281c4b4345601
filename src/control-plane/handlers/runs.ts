import { requireScope } from '../../auth/caller.ts';
import { parseOffset } from '../../protocol/chunks.ts';
import type { requestRoutes } from '../../protocol/routes/requests.ts';
import type { runRoutes } from '../../protocol/routes/runs.ts';
import { asRunError, runKey } from '../../runtime/runs.ts';
import { Reply } from '../http/exchange.ts';
import type { Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';
import { updatesReply } from './updates.ts';
import { keyed } from './workspaces.ts';

export function runHandlers({ runtime: { runs, conversations } }: Services): Handlers<keyof typeof runRoutes> {
  return {
    async startRun(call) {
      const { caller, tenant, params, query, signal } = call;
      if (query.wait) requireScope(caller, 'conversations:read');
      const id = await runs.start(tenant, params.name, keyed(call));
      if (query.wait) return Reply.json(await runs.settled(tenant, id, signal)).withStatus(200);
      // A repeat of the request may find the run settled, and what came of it is for those who may read.
      const { result: _result, error: _error, ...run } = await runs.get(tenant, id);
      return Reply.json(run, { location: `/v1/runs/${id}` });
    },
    listRuns: ({ tenant, query }) => runs.list(tenant, query),
    getRun: ({ tenant, params, query, signal }) =>
      query.wait ? runs.settled(tenant, params.run, signal) : runs.get(tenant, params.run),
    async readRunEvents(call) {
      const { offset, live, extras } = call.query;
      const reader = await conversations
        .read(runKey(call.tenant, call.params.run), { after: parseOffset(offset), extras })
        .catch(asRunError);
      return updatesReply(reader, live, call);
    },
    async abortRun({ tenant, params }) {
      await runs.get(tenant, params.run);
      return { aborted: await conversations.abort(runKey(tenant, params.run)) };
    },
    deleteRun: ({ tenant, params, signal }) =>
      conversations.delete(runKey(tenant, params.run), signal).catch(asRunError),
  };
}

export function requestHandlers({ runtime: { conversations } }: Services): Handlers<keyof typeof requestRoutes> {
  return {
    listRequests: ({ tenant, query }) => conversations.requests(tenant, query),
    decideRequest: ({ tenant, params, body }) => conversations.answer(tenant, params.request, 'approval', body),
    answerRequest: ({ tenant, params, body }) => conversations.answer(tenant, params.request, 'tool', body),
  };
}
