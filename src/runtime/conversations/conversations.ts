import { addAbortListener } from 'node:events';
import type { Origin } from '../../agent/history.ts';
import { asStored } from '../../agent/hooks/check.ts';
import type { DispatchReceipt, MessageInput } from '../../agent/hooks/types.ts';
import { fromJsonSchema } from '../../agent/schemas/json-schema.ts';
import { parse } from '../../agent/schemas/standard.ts';
import { newId } from '../../platform/ids.ts';
import { validate, type Page } from '../../protocol/common.ts';
import { Delivery } from '../../protocol/deliveries.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Conversation, ConversationFork, ForkedConversation } from '../../protocol/messages.ts';
import { isWithin, type Within } from '../../protocol/reach.ts';
import type { Answer, Request, RequestKind } from '../../protocol/requests.ts';
import type { Usage } from '../../protocol/usage.ts';
import type { Change } from '../../store/change.ts';
import type { ConversationFilter } from '../../store/conversations.ts';
import { CHECKED } from '../../store/group-commit.ts';
import type { RequestFilter } from '../../store/requests.ts';
import type { ConversationKey, ConversationRow, ConversationTables } from '../../store/schema.ts';
import type { Store } from '../../store/store.ts';
import { secretFor, type TenantPolicy } from '../../tenants/policy.ts';
import type { AgentSource, RunnableAgent } from '../agent-source.ts';
import type { WorkspaceServices } from '../workspaces/index.ts';
import { checkLimits } from './admission-limits.ts';
import { admit, labelsOf, type Admitted, type Sender } from './admission.ts';
import { budgetOf } from './budget.ts';
import type { Feed } from './feed.ts';
import { forkConversation } from './fork.ts';
import { openHistory, type HistoryQuery, type OpenHistory } from './history.ts';
import { toInput } from './input.ts';
import type { Journals } from './journals.ts';
import { hasWork, wake } from './leases.ts';
import { conversationNotFound, LogReader, type ReadOptions } from './log-reader.ts';
import { acceptAnswer, listRequests, requestNotFound } from './requests.ts';
import type { Runner } from './runner.ts';

export interface ConversationsOptions {
  store: Store;
  agents: AgentSource;
  policy: TenantPolicy;
  services: WorkspaceServices;
  runner: Runner;
  feed: Feed;
  journals: Journals;
}

export interface SendOptions {
  sender?: Sender | undefined;
  /** Comes back with each of the submission's events. */
  origin?: Origin;
  /** Runs last in the commit that admits the message, and can still refuse it. Not for a repeat. */
  alongside?(this: void, change: Change, admitted: Admitted): unknown;
}

/** Everything that a caller can do with a conversation. */
export class Conversations {
  readonly #options: ConversationsOptions;

  constructor(options: ConversationsOptions) {
    this.#options = options;
  }

  /** Resolves once the message is on disk. If nothing is ahead of it, it starts in the same commit. */
  async send(
    key: ConversationKey,
    given: Delivery,
    { sender, origin, alongside }: SendOptions = {},
  ): Promise<Admitted> {
    const { store, runner } = this.#options;
    const submissionId = newId('sub');
    let agent: RunnableAgent;
    let delivery = given;
    try {
      agent = await this.#agentFor(key, given);
      delivery = { ...given, initialData: await this.#initialData(key, agent, given) };
    } catch (refusal) {
      if (!(refusal instanceof BulkheadError) || delivery.idempotencyKey === undefined) throw refusal;
      // A message that was accepted stays accepted, whatever has changed since.
      return store.commits.write(key, async (change) => {
        const admitted = await admit(change, given, toInput(given, submissionId, false));
        if (!admitted.deduplicated) throw refusal;
        return admitted;
      });
    }

    const input = toInput(delivery, submissionId, agent.workflow !== undefined, origin);
    const write = async (change: Change) => {
      const admitted = await admit(change, delivery, input, sender);
      if (admitted.deduplicated) return { admitted };
      const claimed = runner.tryClaim(change, { goesFirst: sender !== undefined });
      checkLimits(change, sender);
      if (alongside) await alongside(change, admitted);
      return { admitted, claimed, row: change.conversation! };
    };
    const { admitted, claimed, row } = await store.commits.write(key, write, CHECKED);
    const fresh = { agent, submissionId, input: input.entry };
    if (claimed) runner.start(row, row.admitted === row.settled + 1 ? fresh : undefined);
    else if (row) runner.enqueue(row);
    return admitted;
  }

  /** Refuses what `send` would refuse for its agent or its contents. */
  async check(key: ConversationKey, delivery: Delivery): Promise<void> {
    await this.#initialData(key, await this.#agentFor(key, delivery), delivery);
  }

  /** As `send`, for the operator's code. */
  async dispatch(
    key: ConversationKey,
    message: MessageInput,
    options: object = {},
    sender?: Sender,
  ): Promise<DispatchReceipt> {
    const acceptedAt = new Date().toISOString();
    const given = typeof message === 'string' ? { kind: 'user', body: message } : message;
    const delivery = validate(Delivery, { ...given, ...options }, 'message');
    const { submissionId, uid } = await this.send(key, delivery, { sender });
    return { submissionId, uid, acceptedAt };
  }

  requests(tenant: string, filter: RequestFilter): Promise<Page<Request>> {
    return listRequests(this.#options.store, tenant, filter);
  }

  async answer(tenant: string, id: string, kind: RequestKind, answer: Answer): Promise<void> {
    const request = await this.#options.store.forTenant(tenant).requests.get(id);
    if (!request) throw requestNotFound();
    const key = { tenant, agent: request.agent, id: request.conversation_id };
    await this.#waking(key, async (change) => (await acceptAnswer(change, id, kind, answer), true));
  }

  /** Resolves once the submissions that it has now have all settled. */
  async idle(key: ConversationKey, signal: AbortSignal): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    let wanted = Infinity;
    let settled = 0;
    const note = (row: ConversationRow | undefined): void => {
      if (!row) return reject(conversationNotFound());
      settled = Math.max(settled, row.settled);
      if (settled >= wanted) resolve();
    };
    using cleanUp = new DisposableStack();
    cleanUp.defer(this.#options.feed.listen(key, note));
    cleanUp.use(addAbortListener(signal, () => reject(signal.reason)));
    this.row(key).then((row) => ((wanted = row.admitted), note(row)), reject);
    await promise;
  }

  /** Resolves once it exists. */
  async created(key: ConversationKey & Within, signal: AbortSignal): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const note = (row: ConversationRow | undefined): void => {
      if (row && isWithin(row, key.within)) resolve();
    };
    using cleanUp = new DisposableStack();
    cleanUp.defer(this.#options.feed.listen(key, note));
    cleanUp.use(addAbortListener(signal, () => reject(signal.reason)));
    this.#queries(key).get(key.agent, key.id).then(note, reject);
    await promise;
  }

  /** Whether there was anything to abort. */
  abort(key: ConversationKey & Within): Promise<boolean> {
    return this.#waking(key, ({ conversation: row }) => {
      if (!row || !isWithin(row, key.within) || !hasWork(row)) return false;
      row.aborted = row.admitted;
      return true;
    });
  }

  async delete(key: ConversationKey, signal: AbortSignal): Promise<void> {
    const first = await this.row(key);
    for (
      let row: ConversationRow | undefined = first;
      row?.uid === first.uid;
      row = await this.#queries(key).get(key.agent, key.id)
    ) {
      if (await this.deleteIfIdle(row)) return;
      await this.abort(key);
      await this.idle(key, signal);
    }
  }

  /** False if it has work, or has had a message since `row` was read. */
  async deleteIfIdle(row: ConversationRow): Promise<boolean> {
    const { services, feed, journals } = this.#options;
    const left = await this.#queries(row).deleteIfIdle(row);
    if (left === 'busy') return false;
    journals.drop(row);
    feed.deleted(row);
    for (const workspace of left) await services.workspaces.destroy(workspace);
    return true;
  }

  async fork(key: ConversationKey, request: ConversationFork, signal: AbortSignal): Promise<ForkedConversation> {
    const { row, files } = await forkConversation(this.#options, await this.row(key), request, signal);
    return { ...toConversation(row), files };
  }

  async row(key: ConversationKey & Within): Promise<ConversationRow> {
    const row = await this.#queries(key).get(key.agent, key.id);
    if (!row || !isWithin(row, key.within)) throw conversationNotFound();
    return row;
  }

  async get(key: ConversationKey): Promise<Conversation> {
    return toConversation(await this.row(key));
  }

  async list(tenant: string, query: ConversationFilter): Promise<Page<Conversation>> {
    const { items, next } = await this.#queries({ tenant }).list(query);
    return { items: items.map(toConversation), next };
  }

  async history(key: ConversationKey, query: HistoryQuery): Promise<OpenHistory> {
    return openHistory(this.#queries(key), await this.row(key), query);
  }

  read(key: ConversationKey, options: ReadOptions): Promise<LogReader> {
    return LogReader.open({ queries: this.#queries(key), feed: this.#options.feed }, key, options);
  }

  async attachment(key: ConversationKey, id: string): Promise<ConversationTables['attachments']> {
    const found = await this.#queries(key).attachment((await this.row(key)).uid, id);
    if (!found) throw new BulkheadError('attachment_not_found', 'The conversation has no such attachment.');
    return found;
  }

  /** Refuses a message that could not run. */
  async #agentFor({ tenant, agent: name }: ConversationKey, delivery: Delivery): Promise<RunnableAgent> {
    const { agents, services, policy } = this.#options;
    const agent = await agents(tenant, name);
    const { workspace, snapshot, git } = delivery.sandbox ?? {};
    // The operator's tools and variables would otherwise run in a workspace that the tenant has prepared and can read.
    if (workspace && !agent.guard)
      throw new BulkheadError('forbidden', "One of the operator's agents cannot be attached to a workspace.");
    if (workspace) await services.lifecycle.get(tenant, workspace);
    if (snapshot) await services.origins.snapshot(tenant, snapshot);
    if (git?.secret) await secretFor(policy, tenant, git.secret, git.url);
    if (delivery.resultSchema) await fromJsonSchema(delivery.resultSchema, 'resultSchema');
    return agent;
  }

  /** What a message that creates the conversation gives it to keep. */
  async #initialData(
    key: ConversationKey,
    { agent, workflow }: RunnableAgent,
    { initialData }: Delivery,
  ): Promise<unknown> {
    // A workflow parses its input on each attempt, since what the schema makes of it may not be JSON.
    if (workflow?.input) await parse(workflow.input, initialData, 'input');
    if (!agent.initialData || (await this.#queries(key).get(key.agent, key.id))) return initialData;
    return asStored(await parse(agent.initialData, initialData, 'initialData'), 'The initialData');
  }

  /** Makes a change that a waiting submission has to hear of. */
  async #waking(key: ConversationKey, apply: (change: Change) => boolean | Promise<boolean>): Promise<boolean> {
    const { store, runner } = this.#options;
    const write = async (change: Change) => {
      const changed = await apply(change);
      const row = change.conversation;
      if (!changed || !row) return { changed };
      wake(row);
      return { changed, row, claimed: runner.tryClaim(change, { goesFirst: true }) };
    };
    const { changed, claimed, row } = await store.commits.write(key, write, CHECKED);
    if (claimed) runner.start(row);
    else if (row) runner.enqueue(row);
    return changed;
  }

  #queries({ tenant }: { tenant: string }) {
    return this.#options.store.forTenant(tenant).conversations;
  }
}

export function toConversation(row: ConversationRow): Conversation {
  return {
    agent: row.agent,
    id: row.id,
    uid: row.uid,
    owner: row.owner,
    labels: labelsOf(row),
    pendingSubmissions: row.admitted - row.settled,
    waiting: Boolean(row.waiting_until),
    messageCount: row.messages,
    workspaceId: row.workspace,
    usage: JSON.parse(row.usage) as Usage,
    turns: row.turns,
    budget: budgetOf(row),
    createdAt: row.created_at,
    updatedAt: row.updated_at,
  };
}
