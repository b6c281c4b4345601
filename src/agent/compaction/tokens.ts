import type { AssistantEntry, Content, Entry } from '../history.ts';
import type { ModelRequest } from '../models/model.ts';

// Sizes are estimates, made from bytes so that they hold for any script and need no tokenizer.

export const BYTES_PER_TOKEN = 3.5;
/** For the role, the ids and the marks around an entry or a call. */
export const FRAME_TOKENS = 8;
/** Providers scale a picture down, so its bytes say little about its cost. */
export const IMAGE_TOKENS = 1600;

export const textTokens = (text: string): number => Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
export const bytesIn = (tokens: number): number => Math.max(0, Math.floor(Math.floor(tokens) * BYTES_PER_TOKEN));

export const sum = (numbers: readonly number[]): number => numbers.reduce((total, number) => total + number, 0);

/** Entries and tool schemas never change, so each is measured once. */
const measured = new WeakMap<object, number>();

function once<Thing extends object>(thing: Thing, measure: (thing: Thing) => number): number {
  let tokens = measured.get(thing);
  if (tokens === undefined) measured.set(thing, (tokens = measure(thing)));
  return tokens;
}

const jsonTokens = (value: object): number => textTokens(JSON.stringify(value));

function partTokens(part: Content | AssistantEntry['content'][number]): number {
  if (part.type === 'image') return IMAGE_TOKENS;
  if (part.type === 'call') return FRAME_TOKENS + textTokens(part.name) + jsonTokens(part.input);
  return textTokens(part.text);
}

const measureEntry = (entry: Entry): number => FRAME_TOKENS + sum(entry.content.map(partTokens));

export const entryTokens = (entry: Entry): number => once(entry, measureEntry);
export const tokensOf = (entries: readonly Entry[]): number => sum(entries.map(entryTokens));

/** What every call carries besides the history. */
export function fixedTokens({ instructions, tools }: Pick<ModelRequest, 'instructions' | 'tools'>): number {
  const ofTools = tools.map(
    ({ name, description, parameters }) =>
      FRAME_TOKENS + textTokens(name) + textTokens(description) + once(parameters, jsonTokens),
  );
  return textTokens(instructions) + sum(ofTools);
}
