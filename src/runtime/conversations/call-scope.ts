import { hash } from 'node:crypto';
import type { ToolCall } from '../../agent/history.ts';
import type { CallScope } from '../../agent/loop.ts';
import { unansweredCalls } from '../../agent/pairing.ts';
import type { CallPlace } from '../../agent/session/host.ts';
import { failedOutcome, type CallOutcome } from '../../agent/tool-call.ts';
import { MAX_BYTES } from '../../agent/tools/output.ts';
import type { Background, ToolContext } from '../../agent/tools/tool.ts';
import { maskClipped, maskText } from '../../connectors/masking.ts';
import type { Logger } from '../../platform/logger.ts';
import { BulkheadError, isErrorOf } from '../../protocol/errors.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { WorkspaceServices } from '../workspaces/index.ts';
import type { Visit } from '../workspaces/visit.ts';
import { isOverfull } from './journal-size.ts';
import { isOutage } from './leases.ts';
import type { LogWriter } from './log-writer.ts';
import type { RunWorkspace } from './run-workspace.ts';
import type { Transcript } from './transcript.ts';

export const STRANDED =
  'A command could not be stopped, since its server is out of reach. It may run until its timeout.';

const outcomeUnknown = ({ hasStrandedCommand }: RunWorkspace): string =>
  'This call was interrupted, so its outcome is unknown: it may have had all, some or none of its effect. ' +
  `${hasStrandedCommand ? STRANDED : 'Any command that it ran has been told to stop.'} Check before you repeat it.`;

const TOO_LARGE = 'The results of these calls are too large. Ask for less at once.';

export interface CallSurroundings {
  services: WorkspaceServices;
  lease: ConversationRow;
  workspace: RunWorkspace;
  writer: LogWriter;
  transcript: Transcript;
  /** The run's own. */
  signal: AbortSignal;
  logger: Logger;
}

const begunKey = (call: ToolCall): string => `${call.id}/begun`;
const skippedKey = (call: ToolCall): string => `${call.id}/skipped`;

/** Gives one tool call its workspace, and records its result so that its effects happen at most once. */
export class RecordedCall implements CallScope {
  readonly context: ToolContext;
  readonly verdict: CallOutcome | undefined;
  readonly #around: CallSurroundings;
  readonly #place: CallPlace;
  readonly #wasBegun: boolean;
  readonly #withResult: (() => void)[] = [];
  /** Ends a wait for the workspace that the tool has given up on. */
  readonly #ended = new AbortController();
  readonly #slot = new DisposableStack();
  #opening: Promise<Visit> | undefined;
  #visit: Visit | undefined;

  constructor(around: CallSurroundings, call: ToolCall, place: CallPlace) {
    const { lease, writer } = around;
    // If its lease has run out, this aborts the run before the call starts.
    around.services.presence.verify();
    this.#around = around;
    this.#place = place;
    this.#wasBegun = writer.journal.memos.has(begunKey(call));
    if (this.#wasBegun) this.verdict = failedOutcome(outcomeUnknown(around.workspace));
    else if (writer.journal.memos.has(skippedKey(call)))
      this.verdict = failedOutcome('The call was not run, since the one before it was interrupted.');
    this.context = {
      call,
      signal: place.signal,
      // The same after a restart, so that a background command is started once.
      execId: `cmd_${hash('sha256', `${lease.uid} ${lease.settled} ${call.id}`).slice(0, 20)}`,
      begin: () => this.#begin(),
      withResult: (record) => void this.#withResult.push(record),
      sandbox: async () => (await (this.#opening ??= this.#open())).sandbox,
      awaitCommandSlot: async () => void this.#slot.use(await around.workspace.commandSlot(place.signal)),
      background: () => this.#background(),
    };
  }

  async finish(given: CallOutcome): Promise<void> {
    const { lease, transcript, signal, logger, workspace, writer } = this.#around;
    const [{ call }, { thread }, visit] = [this.context, this.#place, this.#visit];
    // The next holder of the lease finds the call unanswered, and deals with it as after a crash.
    if (isErrorOf(signal.reason, 'lease_lost')) throw signal.reason;
    if (isOutage(given.fault)) throw given.fault;
    if (given.fault) logger.error({ err: given.fault, tenant: lease.tenant, tool: call.name }, 'A tool failed');

    let outcome = masked(given, visit?.secrets ?? workspace.secrets, visit?.boundValues ?? []);
    if (isOverfull(writer.journal)) outcome = this.#place.readOnly ? failedOutcome(TOO_LARGE) : withoutOutput(outcome);
    try {
      if (
        visit &&
        !outcome.isError &&
        (await visit.commit((move) => transcript.resultWithTree(thread, call, outcome, move)))
      )
        return;
    } catch (error) {
      if (!(error instanceof BulkheadError) || error.type === 'lease_lost') throw error;
      outcome = failedOutcome(`${error.message} ${error.details}`.trim(), outcome.durationMs);
    }
    // A call that outlasts its run can be answered from two sides, and the first stands.
    if (signal.aborted && !unansweredCalls(writer.journal.historyOf(thread)).some(({ id }) => id === call.id)) return;
    for (const record of this.#withResult) record();
    // They may depend on what this one did.
    const later = this.#wasBegun
      ? unansweredCalls(writer.journal.historyOf(thread)).filter(({ id }) => id !== call.id)
      : [];
    for (const other of later) writer.record({ role: 'memo', key: skippedKey(other), value: true });
    transcript.result(thread, call, outcome);
    await workspace.recordLossSeen();
  }

  [Symbol.dispose](): void {
    this.#visit?.[Symbol.dispose]();
    this.#slot.dispose();
    if (this.#opening && !this.#visit) this.#ended.abort();
  }

  async #begin(): Promise<void> {
    const { writer } = this.#around;
    writer.record({ role: 'memo', key: begunKey(this.context.call), value: true });
    await writer.commit(() => {});
    this.#around.services.presence.verify();
    this.#place.signal.throwIfAborted();
  }

  async #open(): Promise<Visit> {
    const { readOnly } = this.#place;
    const signal = AbortSignal.any([this.#place.signal, this.#ended.signal]);
    using cleanUp = new DisposableStack();
    const visit = cleanUp.use(await this.#around.workspace.visit(!readOnly, signal));
    if (!readOnly && !visit.row.transactional) await this.#begin();
    signal.throwIfAborted();
    cleanUp.move();
    return (this.#visit = visit);
  }

  async #background(): Promise<Background> {
    const { services, lease, workspace, writer } = this.#around;
    const { signal } = this.#place;
    const { background } = services;
    const place = { tenant: lease.tenant, workspace: await workspace.ensure(signal) };
    return {
      start: async (command, timeoutMs) => {
        await writer.commit(() => {});
        return background.start(
          { ...place, id: this.context.execId },
          { command, timeoutMs },
          workspace.entry(signal),
          this.#slot.move(),
        );
      },
      async read(id, waitMs, signal) {
        const command = await background.wait({ ...place, id }, { waitMs, signal });
        return { command, ...(await background.takeUnread({ ...place, id }, MAX_BYTES)) };
      },
      stop: (id, signal) => background.kill({ ...place, id }, signal),
    };
  }
}

/** For a run that has been stopped. Its calls may still be under way, or waiting for a slow database. */
export async function answerOpenCalls(around: CallSurroundings, failure: BulkheadError): Promise<void> {
  const { writer, transcript, signal } = around;
  await transcript.endTreeMoves(failure);
  for (const call of unansweredCalls(writer.journal.history)) {
    using scope = new RecordedCall(around, call, { thread: undefined, readOnly: false, signal });
    await scope.finish(scope.verdict ?? failedOutcome(`The call was not run to its end. ${failure.message}`));
  }
}

/** The call has had its effect, so it must not be reported as failed. */
const withoutOutput = (outcome: CallOutcome): CallOutcome => ({
  ...outcome,
  content: [{ type: 'text', text: `The call was run, but its result was left out. ${TOO_LARGE}` }],
  value: undefined,
});

function masked(outcome: CallOutcome, secrets: readonly string[], boundValues: readonly string[]): CallOutcome {
  if (secrets.length + boundValues.length === 0) return outcome;
  const mask = (text: string): string => maskClipped(maskText(text, boundValues), secrets);
  const content = outcome.content.map((part) => (part.type === 'text' ? { ...part, text: mask(part.text) } : part));
  if (outcome.value === undefined) return { ...outcome, content };
  const value: unknown = JSON.parse(
    JSON.stringify(outcome.value, (_key, item: unknown) => (typeof item === 'string' ? mask(item) : item)),
  );
  return { ...outcome, content, value };
}
