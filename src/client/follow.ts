import type { Checkpoint, Chunk } from '../protocol/chunks.ts';
import type { Receipt } from '../protocol/deliveries.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { Client } from './client.ts';
import { readEvents } from './events.ts';

const RETRY_MS = 500;
const GIVE_UP_MS = 60_000;

/** The chunks of a conversation from a message until it settles. Carries on through a restart of the server. */
export async function* followSubmission(
  client: Client,
  params: { name: string; id: string },
  receipt: Receipt,
): AsyncGenerator<Chunk> {
  let { offset } = receipt;
  let heardAt = Date.now();
  for (;;) {
    try {
      const query = { view: 'updates', live: 'sse', extras: true, offset };
      let unconfirmed: (Chunk | Checkpoint)[] = [];
      for await (const { event, data } of readEvents(await client.open('readConversation', { params, query }))) {
        heardAt = Date.now();
        if (event === 'data') unconfirmed = data as typeof unconfirmed;
        if (event !== 'control') continue;
        // Only now, so that a connection which breaks between the two events repeats nothing.
        offset = (data as { streamNextOffset: string }).streamNextOffset;
        for (const chunk of unconfirmed.splice(0)) {
          if (chunk.type !== 'stream-checkpoint') yield chunk;
          else if (chunk.incarnation !== receipt.uid)
            throw new BulkheadError('stream_not_found', 'The conversation was deleted.');
          if (chunk.type === 'submission-settled' && chunk.submissionId === receipt.submissionId) return;
        }
      }
    } catch (error) {
      const refused =
        error instanceof BulkheadError && error.type !== 'runtime_unavailable' && !error.meta?.retryAfterMs;
      if (refused || Date.now() - heardAt > GIVE_UP_MS) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
