import { hash } from 'node:crypto';
import { clock } from '../../platform/clock.ts';
import { newId } from '../../platform/ids.ts';
import type { Delivery } from '../../protocol/deliveries.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Labels } from '../../protocol/owners.ts';
import { NO_USAGE } from '../../protocol/usage.ts';
import type { Change } from '../../store/change.ts';
import type { ConversationKey, ConversationRow } from '../../store/schema.ts';
import type { Input } from './input.ts';
import { hasWork } from './leases.ts';

export interface Admitted {
  submissionId: string;
  uid: string;
  /** The batch that holds the message. */
  batch: number;
  deduplicated: boolean;
}

/** The conversation whose code sends a message. */
export interface Sender {
  owner: string | undefined;
}

/** Records a message as the conversation's last submission, creating the conversation if it is new. */
export async function admit(change: Change, delivery: Delivery, input: Input, sender?: Sender): Promise<Admitted> {
  const { uid, owner, idempotencyKey } = delivery;
  const existing = change.conversation;
  const isForeign = existing && owner !== undefined && existing.owner !== owner;
  if (typeof uid === 'string' && (existing?.uid !== uid || isForeign)) {
    throw new BulkheadError('agent_instance_not_found', 'No conversation has this id and uid.');
  }
  if (isForeign)
    throw new BulkheadError('agent_instance_exists', 'This id is taken by a conversation of another owner.');

  // Before `uid: null`, so that the retry of a send that created the conversation gets its receipt.
  const idempotency_key = idempotencyKey === undefined ? null : hash('sha256', idempotencyKey);
  const fingerprint = idempotency_key && fingerprintOf(delivery);
  const earlier = existing && idempotency_key && (await change.findSubmission(idempotency_key));
  if (earlier) {
    if (earlier.fingerprint !== fingerprint) {
      throw new BulkheadError('submission_conflict', 'This idempotency key was used for a different message.', {
        meta: { submissionId: earlier.id },
      });
    }
    return { submissionId: earlier.id, uid: earlier.conversation, batch: earlier.batch, deduplicated: true };
  }
  if (uid === null && existing) {
    throw new BulkheadError('agent_instance_exists', 'This conversation already exists.', {
      details: `Its uid is ${existing.uid}.`,
      meta: { uid: existing.uid },
    });
  }

  const row = existing ?? createConversation(change, { ...delivery, owner: owner ?? sender?.owner });
  const { message, entry, attachments } = input;
  // What a run sends goes first, since that run may be waiting for it.
  if (!hasWork(row)) row.queued_at = sender ? 0 : clock.now();
  const seq = ++row.admitted;
  const batch = change.append([{ type: 'message-appended', message }]);
  change.add('submissions', { seq, id: message.submissionId, batch, idempotency_key, fingerprint });
  change.add('messages', { ordinal: ++row.messages, batch, body: JSON.stringify(message) });
  change.add('entries', { submission: seq, seq: 0, checkpoint: 0, body: JSON.stringify(entry) });
  for (const attachment of attachments) change.add('attachments', attachment);
  row.updated_at = clock.now();
  return { submissionId: message.submissionId, uid: row.uid, batch, deduplicated: false };
}

/** Of the message alone, whatever the order of its keys. */
function fingerprintOf(delivery: Delivery): string {
  const content =
    delivery.kind === 'user'
      ? (delivery.attachments ?? []).map(({ mimeType, filename, data }) => [mimeType, filename, data])
      : [
          delivery.type,
          delivery.tagName,
          Object.entries(delivery.attributes ?? {}).sort(([a], [b]) => (a < b ? -1 : 1)),
        ];
  return hash('sha256', JSON.stringify([delivery.kind, delivery.body, content, delivery.resultSchema]));
}

export const labelsOf = (row: ConversationRow): Labels => JSON.parse(row.labels) as Labels;

type Beginning = Pick<Delivery, 'sandbox' | 'owner' | 'labels'>;

export function createConversation(change: Change, beginning: Beginning): ConversationRow {
  change.conversation = newConversation(change.key, beginning);
  for (const [name, value] of Object.entries(beginning.labels ?? {}))
    change.add('conversation_labels', { name, value });
  return change.conversation;
}

export function newConversation(
  { tenant, agent, id }: ConversationKey,
  { sandbox: source, owner, labels = {} }: Beginning = {},
): ConversationRow {
  const now = clock.now();
  return {
    tenant,
    agent,
    id,
    uid: newId('conv'),
    owner: owner ?? null,
    labels: JSON.stringify(labels),
    head: 0,
    messages: 0,
    admitted: 0,
    settled: 0,
    aborted: 0,
    runner: null,
    aside: null,
    queued_at: now,
    epoch: 0,
    attempts: 0,
    started_at: null,
    waiting_since: null,
    waiting_until: null,
    reply: null,
    reply_after: 0,
    workspace: source?.workspace ?? null,
    disk: null,
    source: (source?.snapshot ?? source?.git) ? JSON.stringify(source) : null,
    loss_seen_at: now,
    bytes: 0,
    uncounted_bytes: 0,
    usage: JSON.stringify(NO_USAGE),
    turns: 0,
    budget: null,
    held: 0,
    open_calls: null,
    created_at: now,
    updated_at: now,
  };
}
