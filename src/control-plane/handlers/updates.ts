import type { OutgoingHttpHeaders } from 'node:http';
import { throwIfCutOff, tokenExpired, type Caller } from '../../auth/caller.ts';
import type { Checkpoint } from '../../protocol/chunks.ts';
import { conversationNotFound, type LogReader } from '../../runtime/conversations/log-reader.ts';
import { Reply, serverEvent } from '../http/exchange.ts';

const WAIT_MS = 30_000;

interface Following {
  caller: Caller;
  signal: AbortSignal;
}

export const offsetHeaders = (offset: string, upToDate: boolean): OutgoingHttpHeaders => ({
  'stream-next-offset': offset,
  ...(upToDate && { 'stream-up-to-date': 'true' }),
});

const checkpointOf = ({ incarnation }: LogReader): string =>
  JSON.stringify({ type: 'stream-checkpoint', incarnation } satisfies Checkpoint);

const waitFor = (caller: Caller): number => Math.min(WAIT_MS, caller.expiresAt - Date.now());

function closeOnAbort(reader: LogReader, signal: AbortSignal): LogReader {
  if (signal.aborted) reader[Symbol.dispose]();
  else signal.addEventListener('abort', () => reader[Symbol.dispose]());
  return reader;
}

/** One page of updates. With `wait`, an empty one comes only after half a minute. */
async function updatesPage(opened: LogReader, wait: boolean, { caller, signal }: Following): Promise<Reply> {
  using reader = closeOnAbort(opened, signal);
  const { chunks, offset, upToDate } = await reader.next(wait ? waitFor(caller) : 0);
  if (caller.expiresAt <= Date.now()) throw tokenExpired();
  throwIfCutOff(signal);
  return new Reply(
    'application/json',
    chunks ? `[${checkpointOf(reader)},${chunks}]` : '[]',
    offsetHeaders(offset, upToDate),
  );
}

/** Ends when the token expires, the conversation is deleted or the server stops. The reader then resumes, or learns why. */
async function* updateEvents(opened: LogReader, { caller, signal }: Following): AsyncGenerator<string> {
  using reader = closeOnAbort(opened, signal);
  let checkpoint = [checkpointOf(reader)];
  do {
    const { chunks, offset, upToDate } = await reader.next(checkpoint.length > 0 ? 0 : waitFor(caller));
    const data = [...checkpoint, chunks].filter(Boolean).join();
    const control = JSON.stringify({ streamNextOffset: offset, upToDate: upToDate || undefined });
    yield (data && serverEvent('data', `[${data}]`)) + serverEvent('control', control);
    checkpoint = [];
  } while (!reader.closed && waitFor(caller) > 0);
}

export const updatesReply = (reader: LogReader, live: 'long-poll' | 'sse' | undefined, call: Following) =>
  live === 'sse' ? Reply.events(updateEvents(reader, call)) : updatesPage(reader, live === 'long-poll', call);

const updatesFrame = (chunks: string, offset: string, upToDate: boolean): string =>
  `{"type":"updates","chunks":[${chunks}],"offset":"${offset}","upToDate":${upToDate}}`;

/** The first frame of a socket whose conversation does not exist yet. */
export const NOTHING_YET = updatesFrame('', '-1', true);

/** Reads on only once a frame has been taken. Ends by throwing why. */
export async function sendUpdateFrames(
  opened: LogReader,
  send: (frame: string) => Promise<void>,
  signal: AbortSignal,
): Promise<never> {
  using reader = closeOnAbort(opened, signal);
  let checkpoint = [checkpointOf(reader)];
  let sentOffset: string | undefined;
  while (!reader.closed) {
    const { chunks, offset, upToDate } = await reader.next(checkpoint.length > 0 ? 0 : WAIT_MS);
    signal.throwIfAborted();
    if (offset !== sentOffset)
      await send(updatesFrame([...checkpoint, chunks].filter(Boolean).join(), offset, upToDate));
    [checkpoint, sentOffset] = [[], offset];
  }
  signal.throwIfAborted();
  throw conversationNotFound();
}
