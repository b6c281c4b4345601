import { EventEmitter, once } from 'node:events';
import type { Model, ModelRequest, OpenModel } from '../../agent/models/model.ts';
import type { Budget } from '../../protocol/budgets.ts';
import { addUsage, type Charge, type Usage } from '../../protocol/usage.ts';
import type { ConversationRow } from '../../store/schema.ts';
import { countTokens } from '../telemetry/models.ts';
import { amountsOf, budgetExceeded, budgetOf, capsOf, priceUnknown, type Amounts, type Cap } from './budget.ts';
import { unfinishedCalls, writeSpending, type Spending } from './ledger.ts';
import type { LogWriter } from './log-writer.ts';
import { ModelCall } from './model-call.ts';
import type { MonthlyCaps } from './monthly-caps.ts';

export interface MeterOptions {
  lease: ConversationRow;
  writer: LogWriter;
  monthlyCaps: MonthlyCaps;
}

export interface MeteredModel {
  name: string;
  opened: OpenModel;
  /** The agent's own. */
  budgets(): readonly Budget[];
}

/** Every model call of one attempt at a submission passes here, to be held to its caps and then counted. */
export class Meter {
  readonly #options: MeterOptions;
  /** Those of the conversation and of the message. */
  readonly #budgets: Budget[];
  /** By the conversation's settled submissions. */
  readonly #earlier: Amounts;
  readonly #open = new Set<ModelCall>();
  readonly #calls = new EventEmitter<{ end: [] }>().setMaxListeners(0);
  #usage: Usage;
  #turns: number;
  #unwritten: Charge[] = [];
  #released: number;
  #closed = false;

  constructor(options: MeterOptions) {
    const { lease, writer } = options;
    const { usage, turns = 0, budget } = writer.journal.progress;
    this.#options = options;
    this.#budgets = [budgetOf(lease), budget ?? {}];
    this.#earlier = amountsOf(JSON.parse(lease.usage) as Usage, lease.turns);
    this.#usage = usage;
    this.#turns = turns;
    // What an earlier attempt left.
    this.#released = lease.held;
    for (const charge of unfinishedCalls(lease)) this.#countWithoutReply(charge);
    writer.withEachWrite(() => {
      const spending = this.#take();
      return (change, row) => writeSpending(change, row, spending);
    });
  }

  /** The caller records the reply in the journal. */
  wrap(metered: MeteredModel): Model {
    return async (request, onEvent) => {
      let call = await this.#begin(metered, request);
      const onUsage = (usage: Usage): void => void (call.reported = usage);
      const beforeRetry = async (): Promise<void> => {
        this.#cutOff(call, false);
        call = await this.#begin(metered, request);
      };
      try {
        const reply = await metered.opened.model({ ...request, beforeRetry, onUsage }, (event) => {
          call.note(event);
          onEvent(event);
        });
        const charge = call.chargeFor(reply.usage);
        if (this.#open.has(call)) this.#count(charge);
        this.#end(call);
        return { ...reply, usage: charge.usage };
      } catch (error) {
        this.#cutOff(call, request.signal.aborted);
        throw error;
      }
    };
  }

  /** Call before the run's last write, since a model may ignore its signal. */
  close(): void {
    this.#closed = true;
    for (const call of this.#open) this.#cutOff(call, true);
  }

  async #begin(metered: MeteredModel, request: ModelRequest): Promise<ModelCall> {
    const { name, opened } = metered;
    const { signal } = request;
    const { lease, writer, monthlyCaps } = this.#options;
    const caps = capsOf([...metered.budgets(), ...this.#budgets]);
    const ofMonth = await monthlyCaps.of(lease.tenant);
    const onCost = ofMonth ?? caps.find(({ measure }) => measure === 'costUsd');
    if (onCost && !opened.price) throw priceUnknown(name, onCost);

    // Calls at the same time may together pass a cap, so one that might be too many waits to see what the others cost.
    while (!this.#hasRoom(caps)) await once(this.#calls, 'end', { signal }).catch(() => signal.throwIfAborted());
    const call = new ModelCall(name, opened, request);
    this.#open.add(call);
    try {
      if (ofMonth)
        call.held = await monthlyCaps.hold({ tenant: lease.tenant, writer, amount: call.ceiling().costUsd, signal });
      signal.throwIfAborted();
    } catch (error) {
      this.#end(call);
      throw error;
    }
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
    if (call.wasServed || (byUs && call.state === 'sent')) this.#countWithoutReply(call.estimate());
    this.#end(call);
  }

  #countWithoutReply(charge: Charge): void {
    this.#options.writer.record({ role: 'usage', usage: charge.usage });
    this.#count(charge);
  }

  #count(charge: Charge): void {
    this.#usage = addUsage(this.#usage, charge.usage);
    this.#turns++;
    this.#unwritten.push(charge);
    countTokens(charge);
  }

  #end(call: ModelCall): void {
    if (!this.#open.delete(call)) return;
    this.#released += call.held;
    // Other runs may be waiting for the money.
    if (call.held > 0) this.#options.writer.flushLater();
    this.#calls.emit('end');
  }

  #take(): Spending {
    const unfinished = [...this.#open].flatMap((call) => (call.wasServed ? call.estimate() : []));
    const spending = { charges: this.#unwritten, released: this.#closed ? Infinity : this.#released, unfinished };
    this.#unwritten = [];
    this.#released = 0;
    return spending;
  }
}
