// The little of the `@anthropic-ai/sdk` package that pi-ai calls, straight on our transport. The package takes longer to
// load than the rest of the model layer, and builds a whole client for each call.
import type { ClientOptions } from './transport.ts';

/** pi-ai looks at `status` and `type` to tell whether a call can be sent again without strict tools. */
class Refusal extends Error {
  readonly status: number;
  readonly type: string | undefined;

  constructor(status: number, words: string, type?: string) {
    super(`${status} ${words || '(no body)'}`);
    this.status = status;
    this.type = type;
  }
}

function refusalIn(status: number, text: string): Refusal {
  try {
    const body = JSON.parse(text) as { error?: { type?: string } };
    // Written anew, so that no needless escape hides a key from being masked.
    return new Refusal(status, JSON.stringify(body), body.error?.type);
  } catch {
    return new Refusal(status, text);
  }
}

function endpoint({ apiKey, baseURL, defaultHeaders, fetch: { exchange } }: ClientOptions) {
  async function send({ betas, ...body }: { betas?: string[] }) {
    const headers = {
      'anthropic-version': '2023-06-01',
      'x-api-key': apiKey,
      ...defaultHeaders,
      'anthropic-beta': betas?.join(),
    };
    const status = await exchange.postJson(`${baseURL}/v1/messages?beta=true`, headers, body);
    if (status >= 300) throw refusalIn(status, await exchange.text());
    const read = () => exchange.read().then((value) => ({ value, done: !value }));
    return { status, headers: new Map(), body: { getReader: () => ({ read, releaseLock() {} }) } };
  }
  return { create: (body: object) => ({ asResponse: () => send(body) }) };
}

export default class AnthropicClient {
  static readonly APIError = Refusal;
  readonly beta;

  constructor(options: ClientOptions) {
    this.beta = { messages: endpoint(options) };
  }
}
