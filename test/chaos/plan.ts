// What the clients will ask for. All of it follows from the seed.
import { createHash } from 'node:crypto';
import type { Step } from '../support/scripted-model.ts';
import type { PlannedStep } from './evidence.ts';

/** Each name has its own sequence, so that the order in which clients happen to draw changes nothing. */
export class Dice {
  readonly #name: string;
  #throws = 0;

  constructor(...name: (string | number)[]) {
    this.#name = name.join(' ');
  }

  between(least: number, most: number): number {
    const drawn = createHash('sha256')
      .update(`${this.#name} ${this.#throws++}`)
      .digest()
      .readUInt32BE();
    return least + (drawn % (most - least + 1));
  }

  chance = (percent: number) => this.between(1, 100) <= percent;

  pick = <Item>(items: readonly Item[]) => items[this.between(0, items.length - 1)]!;

  shuffled = <Item>(items: readonly Item[]) =>
    items
      .map((item) => ({ item, place: this.between(0, 1e9) }))
      .sort((a, b) => a.place - b.place)
      .map(({ item }) => item);
}

export interface PlannedMessage {
  key: string;
  steps: PlannedStep[];
  script: Step[];
  /** Sent twice at the same moment. */
  twice: boolean;
  /** The next message is sent without a wait for this one's end. */
  hurried: boolean;
  abortAfterMs?: number;
}

export interface PlannedChat {
  id: string;
  provider: string;
  messages: PlannedMessage[];
}

/** Every command that the run starts has this in its command line, and no other process does. */
export const sleepTag = `0${process.pid}${Date.now() % 1e6}`;

function planMessage(dice: Dice, key: string, { slow = false } = {}): PlannedMessage {
  const isAborted = !slow && dice.chance(8);
  // Nothing but the abort ends this one.
  const isEndless = isAborted && dice.chance(50);
  const commands = slow || isEndless ? 2 : dice.between(0, 2);
  const steps = Array.from({ length: commands + 1 }, (_, n) => ({
    text: `<${key}.${n}${' word'.repeat(slow ? 30 : dice.between(1, 8))}>`,
    mark: n < commands ? `${key}.${n}` : undefined,
  }));
  const script = steps.map(({ text, mark }, n) => {
    const seconds = isEndless && n === 1 ? '100.0' : dice.pick(['0.00', '0.00', '0.00', '0.2']);
    const command = `echo ${mark} >> effects; sleep ${seconds}${sleepTag}; echo ran`;
    const pieces = slow ? 30 : dice.between(1, 6);
    return { text, pieces, gapMs: slow ? 40 : 15, calls: mark ? [{ name: 'bash', input: { command } }] : [] };
  });
  const abortAfterMs = isAborted ? dice.between(0, 800) : undefined;
  return { key, steps, script, twice: !slow && dice.chance(10), hurried: dice.chance(25), abortAfterMs };
}

/** Of ten conversations, nine are on `virtual`. */
export function planChat(seed: number, number: number, realProviders: string[]): PlannedChat {
  const id = `chat-${number}`;
  const dice = new Dice(seed, id);
  const provider = (number % 10 === 4 && realProviders[Math.floor(number / 10) % realProviders.length]) || 'virtual';
  const messages = Array.from({ length: dice.between(2, 8) }, (_, n) => planMessage(dice, `${id}.${n}`));
  return { id, provider, messages };
}

/** Work that is sure to be under way when a fault strikes. */
export function planSlowChat(seed: number, id: string, provider: string): PlannedChat {
  return { id, provider, messages: [planMessage(new Dice(seed, id), `${id}.0`, { slow: true })] };
}
