import type { Egress, OutgoingRequest, Sender } from '../../connectors/egress/egress.ts';
import type { ExecRequest } from '../../connectors/sandbox.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import type { Answer, Failure, NetworkMessage, Part } from './messages.ts';

/** The words of other errors stay in the server, as they can name its addresses. */
function asFailure(error: unknown): Failure {
  if (error instanceof BulkheadError) return { code: error.type, message: `${error.message} ${error.details}`.trim() };
  if (error instanceof DOMException && error.name === 'TimeoutError')
    return { code: 'timeout', message: error.message };
  return { code: String((error as NodeJS.ErrnoException | undefined)?.code ?? 'failed') };
}

/** The server's side of the network of one job in a child. A job has one exchange at a time, and pulls each part. */
export class JobNetwork implements Disposable {
  readonly #egress: Egress | undefined;
  readonly #sender: Sender;
  readonly #command: Pick<ExecRequest, 'signal' | 'beforeEffect'>;
  #begun: Promise<void> | undefined;
  #current: { exchange: number; parts: AsyncGenerator<Part, void>; stop: AbortController; busy: boolean } | undefined;

  constructor(egress: Egress | undefined, sender: Sender, command: Pick<ExecRequest, 'signal' | 'beforeEffect'>) {
    this.#egress = egress;
    this.#sender = sender;
    this.#command = command;
  }

  /** Never waits, since the child's other jobs would wait too. */
  hear(message: NetworkMessage, reply: (answer: Answer) => void): void {
    if (message.kind !== 'more') this[Symbol.dispose]();
    if (message.kind === 'request') {
      const stop = new AbortController();
      const parts = this.#parts(message.request, AbortSignal.any([stop.signal, this.#command.signal]));
      this.#current = { exchange: message.exchange, parts, stop, busy: false };
    }
    const current = this.#current;
    if (!current || current.busy) return;
    current.busy = true;
    void current.parts.next().then(({ value }) => {
      current.busy = false;
      if (current === this.#current) reply({ kind: 'answer', exchange: current.exchange, part: value ?? undefined });
    });
  }

  [Symbol.dispose](): void {
    this.#current?.stop.abort();
    void this.#current?.parts.return();
    this.#current = undefined;
  }

  async *#parts(request: OutgoingRequest, signal: AbortSignal): AsyncGenerator<Part, void> {
    try {
      if (!this.#egress || this.#sender.network === 'none') {
        throw new BulkheadError('address_refused', 'This workspace has no network.');
      }
      await (this.#begun ??= this.#command.beforeEffect?.());
      yield* this.#egress.send(this.#sender, request, signal);
    } catch (error) {
      if (!signal.aborted) yield asFailure(error);
    }
  }
}
