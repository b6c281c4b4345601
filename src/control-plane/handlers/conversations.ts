import { requireScope, type Caller } from '../../auth/caller.ts';
import { formatOffset, parseOffset } from '../../protocol/chunks.ts';
import type { Delivery, Receipt } from '../../protocol/deliveries.ts';
import type { Within } from '../../protocol/reach.ts';
import type { conversationRoutes } from '../../protocol/routes/conversations.ts';
import type { Route } from '../../protocol/routes/route.ts';
import { REVIEWER } from '../../review/reviewer.ts';
import type { OpenHistory } from '../../runtime/conversations/history.ts';
import type { ConversationKey } from '../../store/schema.ts';
import { Reply } from '../http/exchange.ts';
import type { Call, Handlers } from '../http/handler.ts';
import type { Services } from '../services.ts';
import { offsetHeaders, updatesReply } from './updates.ts';

export function keyOf({
  tenant,
  caller,
  params,
}: Pick<Call<Route>, 'tenant' | 'caller'> & { params: { name: string; id: string } }): ConversationKey & Within {
  return { tenant, agent: params.name, id: params.id, within: caller.narrowing };
}

async function* historyJson({ fields, pages }: OpenHistory): AsyncGenerator<string> {
  let opening = `${JSON.stringify(fields).slice(0, -1)},"messages":[`;
  for await (const page of pages) {
    yield (opening || ',') + JSON.stringify(page).slice(1, -1);
    opening = '';
  }
  yield `${opening}]}`;
}

/** What a message needs besides `conversations:write`. */
export function requireRightsToSend(
  caller: Caller,
  agent: string,
  message: Pick<Delivery, 'sandbox' | 'initialData'>,
): void {
  // Choosing the files reaches other workspaces, and the secret for a repository.
  if (message.sandbox) requireScope(caller, 'workspaces:write');
  // The reviewer's first message chooses its model, instructions and sandbox.
  if (agent === REVIEWER.name && message.initialData !== undefined) requireScope(caller, 'reviews:write');
}

export function conversationHandlers({
  runtime: { conversations },
}: Services): Handlers<keyof typeof conversationRoutes> {
  return {
    async sendMessage(call) {
      requireRightsToSend(call.caller, call.params.name, call.body);
      const { submissionId, uid, batch, deduplicated } = await conversations.send(keyOf(call), call.body);
      const url = call.url.split('?')[0]!;
      const streamUrl = call.headers['x-forwarded-proto'] === 'https' ? url.replace(/^http:/, 'https:') : url;
      const receipt: Receipt = {
        streamUrl,
        offset: formatOffset(batch),
        submissionId,
        uid,
        ...(deduplicated && { deduplicated }),
      };
      return Reply.json(receipt, { location: streamUrl, 'stream-next-offset': receipt.offset });
    },

    async readConversation(call) {
      const { view, offset, live, extras, ...window } = call.query;
      if (view === 'history') {
        const history = await conversations.history(keyOf(call), { ...window, withUsage: extras });
        const headers = 'offset' in history.fields ? offsetHeaders(history.fields.offset, true) : {};
        return new Reply('application/json', historyJson(history), headers);
      }
      const reader = await conversations.read(keyOf(call), { after: parseOffset(offset!), extras });
      return updatesReply(reader, live, call);
    },

    async headConversation(call) {
      const { head } = await conversations.row(keyOf(call));
      return new Reply('application/json', '', offsetHeaders(formatOffset(head), true));
    },

    async getAttachment(call) {
      const { media_type, data } = await conversations.attachment(keyOf(call), call.params.attachment);
      const headers = {
        'content-disposition': 'inline',
        'cache-control': 'private, max-age=31536000, immutable',
        vary: 'authorization, origin',
      };
      return Reply.download(media_type, data, headers);
    },

    abortConversation: async (call) => ({ aborted: await conversations.abort(keyOf(call)) }),
    forkConversation(call) {
      // The copy holds all that was said, and can be asked to repeat it.
      requireScope(call.caller, 'conversations:read');
      return conversations.fork(keyOf(call), call.body, call.signal);
    },
    deleteConversation: (call) => conversations.delete(keyOf(call), call.signal),
    listConversations: ({ tenant, query }) => conversations.list(tenant, query),
    getConversation: (call) => conversations.get(keyOf(call)),
  };
}
