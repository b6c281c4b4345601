import type { Chunk } from '../protocol/chunks.ts';
import type { Receipt } from '../protocol/deliveries.ts';
import type { Conversation, History, HistoryPage } from '../protocol/messages.ts';
import { awaitReply, type AgentReply, type ReadOptions, type RequestAnswer } from '../protocol/reply.ts';
import type { Request } from '../protocol/requests.ts';
import type { Client } from './client.ts';
import { followLog, followSubmission, type Patience } from './follow.ts';
import { randomId } from './retries.ts';
import type { BodyOf, CallOptions } from './types.ts';
import { ConversationView, type ViewOptions } from './view.ts';
import type { WorkspaceHandle } from './workspace.ts';

type Delivery = BodyOf<'sendMessage'>;

/** A text, or the body of `sendMessage`, whose `kind` is `user` unless it is given. */
export type NewMessage = string | Delivery | (Omit<Extract<Delivery, { kind: 'user' }>, 'kind'> & { kind?: 'user' });

const PAGE_MESSAGES = 100;

/** One conversation, which need not exist yet. */
export class ConversationHandle {
  readonly agent: string;
  readonly id: string;
  readonly #client: Client;
  readonly #params: { name: string; id: string };
  readonly #sends = new EventTarget();
  /** The id was made here, and no message can have reached it. */
  #isUnused: boolean;

  constructor(client: Client, agent: string, id?: string) {
    this.#client = client;
    this.agent = agent;
    this.id = id ?? `chat_${randomId()}`;
    this.#params = { name: agent, id: this.id };
    this.#isUnused = id === undefined;
  }

  /** Resolves once the message is on disk, before the agent runs. */
  async send(message: NewMessage, options?: CallOptions): Promise<Receipt> {
    const given: Exclude<NewMessage, string> = typeof message === 'string' ? { body: message } : message;
    const body: Delivery = given.kind === 'signal' ? given : { ...given, kind: given.kind ?? 'user' };
    const receipt = await this.#client
      .call('sendMessage', { ...options, params: this.#params, body })
      // Even a call that failed may have been admitted.
      .finally(() => (this.#isUnused = false));
    this.#sends.dispatchEvent(new Event('sent'));
    return receipt;
  }

  /** Sends a message and waits for its reply. Throws an `AgentRunError` if the submission fails or is aborted. */
  async ask(message: NewMessage, options: ReadOptions = {}): Promise<AgentReply> {
    return this.read(await this.send(message, { signal: options.signal }), options);
  }

  /** Waits for the reply to a message that was sent earlier, by any process. */
  async read(receipt: Receipt, options: ReadOptions = {}): Promise<AgentReply> {
    const reply = await awaitReply(
      {
        chunks: (signal) => this.follow(receipt, { signal }),
        awaitsAnswer: async ({ id, submissionId }) =>
          submissionId === receipt.submissionId && (await this.requests()).some((open) => open.id === id),
        answer: (id, answer) => this.answer(id, answer),
      },
      options,
    );
    return { ...reply, uid: receipt.uid };
  }

  /** The chunks from a message until it settles, which is the last of them. */
  follow(receipt: Pick<Receipt, 'offset' | 'uid' | 'submissionId'>, patience?: Patience): AsyncGenerator<Chunk> {
    return followSubmission(this.#client, this.#params, receipt, patience);
  }

  /** Every chunk after an offset, with no end. Default: from the start. */
  async *updates({ offset = '-1', ...patience }: Patience & { offset?: string } = {}): AsyncGenerator<Chunk> {
    for await (const chunks of followLog(this.#client, this.#params, { offset }, patience)) yield* chunks;
  }

  /** The messages as they stand, kept up to date for as long as anyone subscribes. */
  view(options: ViewOptions = {}): ConversationView {
    const source = { client: this.#client, conversation: this, sends: this.#sends, isUnused: () => this.#isUnused };
    return new ConversationView(source, options);
  }

  /** All messages, or the newest `limit` with as many settlements, which include theirs. */
  history({
    limit,
    allSettlements,
    ...options
  }: CallOptions & { limit?: number; allSettlements?: boolean } = {}): Promise<History> {
    return this.#read(
      { limit, settlements: allSettlements ? undefined : limit, extras: true },
      options,
    ) as Promise<History>;
  }

  /** Goes back in time, from the newest message or from the cursor `before`. Within a page, the oldest is first. */
  async *historyPages({
    limit = PAGE_MESSAGES,
    before,
    ...options
  }: CallOptions & { limit?: number; before?: string } = {}): AsyncGenerator<HistoryPage> {
    do {
      const page = (await this.#read({ limit, before }, options)) as HistoryPage;
      yield page;
      before = page.before ?? undefined;
    } while (before !== undefined);
  }

  /** Aborts the running submission and those behind it. False if there was none. */
  async abort(options?: CallOptions): Promise<boolean> {
    return (await this.#client.call('abortConversation', { ...options, params: this.#params })).aborted;
  }

  /** The approvals and tool calls that it is waiting for. */
  requests(options?: CallOptions): Promise<Request[]> {
    const query = { agent: this.agent, conversationId: this.id };
    return Array.fromAsync(this.#client.items('listRequests', { ...options, query }));
  }

  approve(request: string, options?: CallOptions): Promise<void> {
    return this.answer(request, { approved: true }, options);
  }

  /** The model is told the reason. */
  deny(request: string, reason?: string, options?: CallOptions): Promise<void> {
    return this.answer(request, { approved: false, reason }, options);
  }

  /** Decides an approval, or gives the `output` or `error` of a call to a client's tool. */
  answer(request: string, body: RequestAnswer, options?: CallOptions): Promise<void> {
    const input = { ...options, params: { request } };
    return 'approved' in body
      ? this.#client.call('decideRequest', { ...input, body })
      : this.#client.call('answerRequest', { ...input, body });
  }

  /** Copies it with its files, up to a message or to the last reply. */
  async fork(fork: Partial<BodyOf<'forkConversation'>> = {}, options?: CallOptions): Promise<ConversationHandle> {
    const body = { ...fork, id: fork.id ?? `chat_${randomId()}` };
    await this.#client.call('forkConversation', { ...options, params: this.#params, body });
    return this.#client.conversation(this.agent, body.id);
  }

  info(options?: CallOptions): Promise<Conversation> {
    return this.#client.call('getConversation', { ...options, params: this.#params });
  }

  /** Undefined until the agent has used a tool. */
  async workspace(options?: CallOptions): Promise<WorkspaceHandle | undefined> {
    const { workspaceId } = await this.info(options);
    return workspaceId === null ? undefined : this.#client.workspace(workspaceId);
  }

  attachment(attachment: string, options?: CallOptions): Promise<Blob> {
    return this.#client.download('getAttachment', { ...options, params: { ...this.#params, attachment } });
  }

  /** Stops it, then deletes it with the workspace that it created. */
  delete(options?: CallOptions): Promise<void> {
    return this.#client.call('deleteConversation', { ...options, params: this.#params });
  }

  #read(
    query: { limit?: number; settlements?: number; before?: string; extras?: boolean },
    options: CallOptions,
  ): Promise<unknown> {
    return this.#client.call('readConversation', { ...options, params: this.#params, query });
  }
}
