// The little of the `openai` package that pi-ai calls, straight on our transport. The package builds a whole client and
// several web streams for each call, which costs more than the rest of a turn.
import { StringDecoder } from 'node:string_decoder';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { ClientOptions, Exchange } from './transport.ts';

/** pi-ai reads the provider's words from `error`. */
const refusal = (message: string, error?: unknown, status?: number): Error =>
  Object.assign(new Error(message), { error, status });

function wordsOf(error: unknown): string {
  const message = (error as { message?: unknown } | null)?.message;
  return message && typeof message === 'string' ? message : JSON.stringify(error);
}

async function readRefusal(exchange: Exchange, status: number): Promise<Error> {
  const text = await exchange.text();
  try {
    const body = JSON.parse(text) as { error?: unknown };
    return refusal(`${status} ${wordsOf(body.error ?? body)}`, body.error, status);
  } catch {
    return refusal(`${status} ${text || '(no body)'}`, undefined, status);
  }
}

function parseEvent({ event, data }: EventSourceMessage): unknown {
  let value: { error?: unknown } | null;
  try {
    value = JSON.parse(data) as typeof value;
  } catch {
    throw new Error('An event of the reply is malformed JSON.');
  }
  const error = value?.error || (event === 'error' && value);
  if (error) throw refusal(wordsOf(error), error);
  return value;
}

async function* readEvents(exchange: Exchange): AsyncGenerator {
  const events: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => events.push(event) });
  const decoder = new StringDecoder();
  for (let ended = false, atStart = true; !ended;) {
    const piece = await exchange.read();
    ended = !piece;
    // Some servers leave out the blank line after their last event.
    const text = piece ? decoder.write(piece) : '\n\n';
    // The parser would take a byte order mark for part of a field's name, and drop the first event.
    parser.feed(atStart ? text.replace(/^\ufeff/, '') : text);
    atStart &&= text === '';
    for (const event of events.splice(0)) {
      if (event.data === '[DONE]') return exchange.expectEnd();
      yield parseEvent(event);
    }
  }
}

function endpoint({ apiKey, baseURL, defaultHeaders, fetch: { exchange } }: ClientOptions, path: string) {
  async function send(body: unknown) {
    const status = await exchange.postJson(
      baseURL + path,
      { authorization: `Bearer ${apiKey}`, ...defaultHeaders },
      body,
    );
    if (status >= 300) throw await readRefusal(exchange, status);
    return { data: readEvents(exchange), response: { status, headers: new Map() } };
  }
  return { create: (body: unknown) => ({ withResponse: () => send(body) }) };
}

export default class OpenAiClient {
  readonly chat;
  readonly responses;

  constructor(options: ClientOptions) {
    this.chat = { completions: endpoint(options, '/chat/completions') };
    this.responses = endpoint(options, '/responses');
  }
}
