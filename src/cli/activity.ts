import { styleText } from 'node:util';
import { ReplyReader } from '../protocol/reply.ts';
import type { Chunk } from '../protocol/chunks.ts';
import { BulkheadError } from '../protocol/errors.ts';
import type { Message, Settlement } from '../protocol/messages.ts';
import type { PullRequest } from '../protocol/pull-requests.ts';
import { NO_USAGE } from '../protocol/schema-facts.ts';
import { Approver, type Approvals } from './approver.ts';
import { EXIT_CODES, printJson, toJson, warn, write } from './output.ts';
import { statusLine } from './progress.ts';
import { inert } from './terminal.ts';

const SHOWN_LINES = 6;
const SHOWN_LINE_LENGTH = 200;
const EXIT_CODE_OF = { completed: 0, failed: 1, aborted: EXIT_CODES.interrupted };

const STYLES: Record<string, Parameters<typeof styleText>[0]> = {
  '>': 'bold',
  '→': 'cyan',
  '  ✗': 'red',
  '!': 'yellow',
};

const shownAs = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));

/** What an agent does, as text. Every line has a mark in front, so that a CI runner takes none for a command of its own. */
export class Activity {
  #midLine = false;
  #lastWritten = '';
  readonly #stream: NodeJS.WriteStream;

  constructor(stream: NodeJS.WriteStream = process.stderr) {
    this.#stream = stream;
  }

  get isMidLine(): boolean {
    return this.#midLine;
  }

  #styled(mark: string, text: string): string {
    return styleText(STYLES[mark] ?? 'dim', text, { stream: this.#stream });
  }

  /** GitHub's and Azure's runners obey `##[` and `##vso[` anywhere in a line, which may arrive in pieces. */
  #write(text: string): void {
    const before = this.#lastWritten;
    const joined = (before + text).replaceAll(/(?<=##(vso)?)\[/g, ' [');
    this.#lastWritten = joined.slice(-'##vso'.length);
    this.#stream.write(joined.slice(before.length));
  }

  text(delta: string): void {
    for (const piece of inert(delta)
      .split(/(?<=\n)/)
      .filter(Boolean)) {
      this.#write(this.#midLine ? piece : `${this.#styled('│', '│')} ${piece}`);
      this.#midLine = !piece.endsWith('\n');
    }
  }

  lines(mark: string, text: string, { whole = false } = {}): void {
    const lines = inert(text).trimEnd().split('\n');
    const shown = whole
      ? lines
      : lines.slice(0, SHOWN_LINES).map((line) => line.slice(0, SHOWN_LINE_LENGTH).toWellFormed());
    if (lines.length > shown.length) shown.push(`… ${lines.length - shown.length} more lines`);
    this.endLine();
    this.#write(shown.map((line) => `${this.#styled(mark, `${mark} ${line}`)}\n`).join(''));
  }

  endLine(): void {
    if (this.#midLine) this.#write('\n');
    this.#midLine = false;
  }

  /** Earlier messages, as they looked when they came. What a person said is shown whole. */
  replay(messages: readonly Message[]): void {
    for (const { role, parts, display } of messages) {
      for (const part of display === 'hidden' ? [] : parts) {
        if (part.type === 'file') this.lines('>', `[${part.filename ?? part.mediaType}]`);
        if (part.type === 'text' && role === 'assistant') this.text(part.text);
        else if (part.type === 'text') this.lines(role === 'user' ? '>' : '!', part.text, { whole: role === 'user' });
        if (part.type !== 'dynamic-tool') continue;
        this.lines('→', `${part.toolName} ${JSON.stringify(part.input)}`);
        if (part.state === 'output-available') this.lines('  ←', shownAs(part.output));
        if (part.state === 'output-error') this.lines('  ✗', part.errorText!);
      }
      this.endLine();
    }
  }

  show(chunk: Chunk): void {
    if (chunk.type === 'message-delta' && chunk.kind === 'text') this.text(chunk.delta);
    if (chunk.type === 'tool-input') this.lines('→', `${chunk.toolName} ${JSON.stringify(chunk.input)}`);
    if (chunk.type === 'tool-output') this.lines('  ←', shownAs(chunk.output));
    if (chunk.type === 'tool-output-error') this.lines('  ✗', chunk.errorText);
    if (chunk.type === 'delegated-call') this.lines('  ↳', `${chunk.toolName} ${JSON.stringify(chunk.input)}`);
    if (chunk.type === 'compaction')
      this.lines('…', `Summarised ${chunk.thread === undefined ? 'the' : "a subagent's"} older history, to make room.`);
    if (chunk.type === 'log')
      this.lines(`· ${chunk.level}`, `${chunk.message} ${chunk.attributes ? JSON.stringify(chunk.attributes) : ''}`);
    if (chunk.type === 'request-closed') this.lines('?', `${chunk.requestId}: ${chunk.outcome}`);
    if (chunk.type === 'request-opened') this.endLine();
    if (chunk.type === 'model-retry')
      this.lines('…', `${chunk.reason} Trying again in ${Math.ceil(chunk.delayMs / 1000)} s.`);
  }
}

/** As in `bulkhead run … | head`, where the exit code is still that of the run. */
function ignoreLeftReader(error: NodeJS.ErrnoException): void {
  if (error.code !== 'EPIPE') throw error;
}

/** With `--json`, the result of a failure that has no settlement. */
export async function reportRefusal(id: string, error: unknown, json: boolean | undefined): Promise<void> {
  if (json && error instanceof BulkheadError)
    await printJson({ id, submissionId: null, outcome: 'failed', error, usage: NO_USAGE }).catch(ignoreLeftReader);
}

type Ending = Partial<Settlement> & { pullRequest?: PullRequest | null };

/** More work once a submission has completed, while its chunks are still open. Its result is laid over the settlement. */
export type Afterwards = (reply: string) => Promise<Ending>;

/** Shows a submission as it runs, then prints its result and sets the exit code. The settlement is the last chunk. */
export async function report(
  id: string,
  chunks: AsyncIterable<Chunk>,
  { json, afterwards, ...approvals }: Approvals & { json: boolean | undefined; afterwards?: Afterwards },
): Promise<Settlement> {
  const activity = new Activity();
  const reply = new ReplyReader();
  let later: Ending | undefined;
  using approver = new Approver(approvals);
  const showWaiting = () => (activity.isMidLine || approver.isAsking ? undefined : statusLine('Working'));
  let waiting = showWaiting();
  try {
    for await (const chunk of chunks) {
      waiting?.[Symbol.dispose]();
      activity.show(chunk);
      approver.notice(chunk);
      reply.add(chunk);
      if (afterwards && reply.settlement?.outcome === 'completed') {
        activity.endLine();
        later = await afterwards(reply.text);
      }
      waiting = showWaiting();
    }
  } finally {
    waiting?.[Symbol.dispose]();
    activity.endLine();
  }

  const settlement = { ...reply.settlement!, ...later };
  process.exitCode = EXIT_CODE_OF[settlement.outcome];
  if (settlement.truncated) activity.lines('!', "The answer is truncated: it reached the model's output limit.");
  await printResult(id, reply.text, settlement, json).catch(ignoreLeftReader);
  return settlement;
}

async function printResult(
  id: string,
  message: string,
  ending: Ending & Settlement,
  json: boolean | undefined,
): Promise<void> {
  const { submissionId, outcome, error, result, truncated, pullRequest, usage = NO_USAGE } = ending;
  const rest = error ? { error } : { message, result, truncated, pullRequest };
  if (json) return printJson({ id, submissionId, outcome, ...rest, usage });
  if (error) return warn(`${error.message} ${error.details}`.trim());
  // The person has just read it, among the activity.
  if (result === undefined && process.stdout.isTTY && process.stderr.isTTY) return;
  const text = result === undefined ? message : typeof result === 'string' ? result : toJson(result, 2);
  await write(process.stdout, text.endsWith('\n') ? text : `${text}\n`);
}
