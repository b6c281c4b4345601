import { callingHost } from '../agent/session/caller.ts';
import { detached, type Reachable } from '../control-plane/in-process.ts';
import type { Chunk } from '../protocol/chunks.ts';
import { validate } from '../protocol/common.ts';
import { isErrorOf } from '../protocol/errors.ts';
import { Approval, ToolAnswer, type Answer, type Request } from '../protocol/requests.ts';
import { NO_USAGE } from '../protocol/usage.ts';
import type { ConversationKey } from '../store/schema.ts';
import { AgentRunError, ReplyReader, type AgentReply } from './reply.ts';

export type RequestAnswer = { approved: boolean; reason?: string } | { output: unknown } | { error: string };

export interface ReadOptions {
  /** Gets each chunk once it is on disk. */
  onEvent?(this: void, chunk: Chunk): void;
  /** Gets each open request of the submission. What it returns is the answer; with none, the request stays open. */
  onRequest?(this: void, request: Request): RequestAnswer | void | Promise<RequestAnswer | void>;
  /** Ends the read. The submission goes on. */
  signal?: AbortSignal;
}

export async function answerRequest(host: Reachable, tenant: string, id: string, given: RequestAnswer): Promise<void> {
  const kind = 'approved' in Object(given) ? 'approval' : 'tool';
  const answer: Answer = validate(kind === 'approval' ? Approval : ToolAnswer, given, 'answer');
  await detached(() => host.runtime.conversations.answer(tenant, id, kind, answer));
}

async function offer(host: Reachable, tenant: string, request: Request, { onRequest }: ReadOptions): Promise<void> {
  // A read of an older submission passes requests that were closed long ago.
  if ((await host.store.forTenant(tenant).requests.get(request.id))?.answer !== null) return;
  const answer = await onRequest!(request);
  if (answer === undefined) return;
  await answerRequest(host, tenant, request.id, answer).catch((error: unknown) => {
    const isLate = (['request_answered', 'request_expired', 'request_not_found'] as const).some((type) =>
      isErrorOf(error, type),
    );
    if (!isLate) throw error;
  });
}

/** Waits for a submission to settle. Without an id, that is the conversation's first. */
export function readReply(
  host: Reachable,
  key: ConversationKey,
  wanted: string | undefined,
  options: ReadOptions,
): Promise<AgentReply> {
  const read = () => followReply(host, key, wanted, options);
  return callingHost()?.stepAside(read) ?? read();
}

async function followReply(
  host: Reachable,
  key: ConversationKey,
  wanted: string | undefined,
  options: ReadOptions,
): Promise<AgentReply> {
  const { follow } = await import('../control-plane/follow.ts');
  const failed = new AbortController();
  const signal = AbortSignal.any([failed.signal, ...(options.signal ? [options.signal] : [])]);
  const reader = new ReplyReader();
  for await (const chunk of follow(host, key, wanted, signal)) {
    reader.add(chunk);
    options.onEvent?.(chunk);
    if (chunk.type !== 'request-opened' || !options.onRequest) continue;
    // Not awaited: the request may expire, or be answered elsewhere, while a person thinks.
    if (wanted === undefined || wanted === chunk.request.submissionId)
      offer(host, key.tenant, chunk.request, options).catch((error: unknown) => failed.abort(error));
  }
  const { text, data, metadata, settlement } = reader;
  const { outcome, submissionId, result, truncated, usage = NO_USAGE } = settlement!;
  if (outcome !== 'completed') throw new AgentRunError(settlement!);
  return { text, data: Object.fromEntries(data), metadata, result, truncated, usage, submissionId };
}
