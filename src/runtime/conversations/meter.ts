import { EventEmitter, once } from 'node:events';
import type { Model, ModelRequest, OpenModel } from '../../agent/models/model.ts';
import type { Budget } from '../../protocol/budgets.ts';
import { addUsage, type Charge, type Usage } from '../../protocol/usage.ts';
import type { ConversationRow } from '../../store/schema.ts';
import { amountsOf, budgetExceeded, capsOf, priceUnknown, type Amounts, type Cap } from './budget.ts';
import type { LogWriter } from './log-writer.ts';
import { ModelCall } from './model-call.ts';

export interface MeterOptions {
  lease: ConversationRow;
  writer: LogWriter;
}

/** Every model call of one attempt at a submission passes here, to be held to its caps and then counted. */
export class Meter {
  readonly #writer: LogWriter;
  /** By the conversation's settled submissions. */
  readonly #earlier: Amounts;
  readonly #open = new Set<ModelCall>();
  readonly #calls = new EventEmitter<{ end: [] }>().setMaxListeners(0);
  #usage: Usage;
  #turns: number;

  constructor({ lease, writer }: MeterOptions) {
    this.#writer = writer;
    this.#earlier = amountsOf(JSON.parse(lease.usage) as Usage, 0);
    ({ usage: this.#usage, turns: this.#turns = 0 } = writer.journal.progress);
  }

  /** The caller records the reply in the journal. What a try without one has cost is recorded here. */
  wrap(name: string, opened: OpenModel, budgets: () => readonly Budget[]): Model {
    return async (request, onEvent) => {
      const begin = () => this.#begin(name, opened, request, budgets());
      let call = await begin();
      const beforeRetry = async (): Promise<void> => {
        this.#cutOff(call, false);
        call = await begin();
      };
      try {
        const onUsage = (usage: Usage): void => void (call.reported = usage);
        const reply = await opened.model({ ...request, beforeRetry, onUsage }, (event) => {
          call.note(event);
          onEvent(event);
        });
        const charge = call.chargeFor(reply.usage);
        this.#end(call, charge);
        return { ...reply, usage: charge.usage };
      } catch (error) {
        this.#cutOff(call, request.signal.aborted);
        throw error;
      }
    };
  }

  /** Call before the run's last write, since a model may ignore its signal. */
  close(): void {
    for (const call of this.#open) this.#cutOff(call, true);
  }

  async #begin(name: string, opened: OpenModel, request: ModelRequest, agents: readonly Budget[]): Promise<ModelCall> {
    const { signal } = request;
    const caps = capsOf(agents.concat(this.#writer.journal.progress.budget ?? []));
    const onCost = caps.find(({ measure }) => measure === 'costUsd');
    if (onCost && !opened.price) throw priceUnknown(name, onCost);
    // Calls at the same time may together pass a cap, so one that might be too many waits to see what the others cost.
    while (!this.#hasRoom(caps)) await once(this.#calls, 'end', { signal }).catch(() => signal.throwIfAborted());
    signal.throwIfAborted();
    const call = new ModelCall(name, opened, request);
    this.#open.add(call);
    call.state = 'sent';
    return call;
  }

  /** Throws if a cap has been reached. */
  #hasRoom(caps: readonly Cap[]): boolean {
    if (caps.length === 0) return true;
    const own = amountsOf(this.#usage, this.#turns);
    const spentOn = ({ scope, measure }: Cap) => own[measure] + (scope === 'conversation' ? this.#earlier[measure] : 0);
    const reached = caps.findLast((cap) => spentOn(cap) >= cap.limit);
    if (reached) throw budgetExceeded(reached, spentOn(reached));
    const ceilings = Array.from(this.#open, (call) => call.ceiling());
    return caps.every((cap) => ceilings.reduce((sum, most) => sum + most[cap.measure], spentOn(cap)) < cap.limit);
  }

  /** A provider charges for a request that we walk away from, and not for one that it refuses. */
  #cutOff(call: ModelCall, byUs: boolean): void {
    if (!this.#open.has(call)) return;
    const charge = call.wasServed || (byUs && call.state === 'sent') ? call.estimate() : undefined;
    if (charge) this.#writer.record({ role: 'usage', usage: charge.usage });
    this.#end(call, charge);
  }

  #end(call: ModelCall, charge: Charge | undefined): void {
    if (!this.#open.delete(call)) return;
    if (charge) {
      this.#usage = addUsage(this.#usage, charge.usage);
      this.#turns++;
    }
    this.#calls.emit('end');
  }
}
