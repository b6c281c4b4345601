import type { OutgoingRequest } from '../../connectors/egress/egress.ts';
import type { Answer, FromChild, Part } from '../jobs/messages.ts';

/** The child's side of one job's network. The server makes its requests, one at a time. */
export class RemoteNetwork {
  readonly #send: (message: FromChild) => void;
  #turn: Promise<void> = Promise.resolve();
  #exchange = 0;
  #deliver: ((part: Part | undefined) => void) | undefined;

  constructor(send: (message: FromChild) => void) {
    this.#send = send;
  }

  receive({ exchange, part }: Answer): void {
    // One that was given up can still get an answer.
    if (exchange === this.#exchange) this.#deliver?.(part);
  }

  async *send(request: OutgoingRequest, signal: AbortSignal): AsyncGenerator<Part, void> {
    const [before, over] = [this.#turn, Promise.withResolvers<void>()];
    this.#turn = over.promise;
    await before;
    const giveUp = (): void => this.#deliver?.(undefined);
    signal.addEventListener('abort', giveUp);
    try {
      for (let ask: FromChild = { kind: 'request', exchange: ++this.#exchange, request }; ; ask = { kind: 'more' }) {
        signal.throwIfAborted();
        const part = await new Promise<Part | undefined>((deliver) => {
          this.#deliver = deliver;
          this.#send(ask);
        });
        signal.throwIfAborted();
        if (!part) return;
        yield part;
      }
    } finally {
      signal.removeEventListener('abort', giveUp);
      this.#send({ kind: 'hang up' });
      over.resolve();
    }
  }
}
