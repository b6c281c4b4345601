import type { ModelEvent, OpenModel } from '../../agent/models/model.ts';
import { timeOf } from '../../platform/ids.ts';
import type { Attributes, OpenSpan, Recorder } from '../../platform/telemetry/index.ts';
import type { BulkheadError } from '../../protocol/errors.ts';
import { WORKFLOW_PREFIX } from '../../protocol/runs.ts';
import type { ConversationRow } from '../../store/schema.ts';
import type { OpenJournal } from '../conversations/journals.ts';
import { traceModel } from './models.ts';

export interface RunTraceOptions extends OpenJournal {
  lease: ConversationRow;
  submissionId: string;
  /** To mask in prompts and replies. */
  secrets(this: void): readonly string[];
}

/** The spans and metrics of one attempt at a submission, in the trace of the request that brought it. */
export class RunTrace {
  readonly #recorder: Recorder;
  readonly #options: RunTraceOptions;
  readonly #ids: Attributes;
  /** False if it goes on after a wait, a handover or a crash. */
  readonly #isFirst: boolean;
  #span: OpenSpan | undefined;
  #awaitsText: boolean;

  constructor(recorder: Recorder, options: RunTraceOptions) {
    const { lease, submissionId, nextSeq } = options;
    this.#recorder = recorder;
    this.#options = options;
    this.#awaitsText = this.#isFirst = lease.attempts === 1 && nextSeq === 1;
    // The uid, since the id is the caller's text.
    this.#ids = {
      'bulkhead.tenant': lease.tenant,
      'gen_ai.conversation.id': lease.uid,
      'bulkhead.submission.id': submissionId,
    };
  }

  around<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const { lease, submissionId, journal } = this.#options;
    const parent = journal.progress.trace ?? {};
    const queue = { name: 'queue', parent, attributes: this.#ids, duration: 'bulkhead.queue.wait' } as const;
    if (this.#isFirst) this.#recorder.spanSince(timeOf(submissionId), queue);

    const [kind, name] = lease.agent.startsWith(WORKFLOW_PREFIX)
      ? ['workflow', lease.agent.slice(WORKFLOW_PREFIX.length)]
      : ['agent', lease.agent];
    const attributes = {
      ...this.#ids,
      'gen_ai.operation.name': `invoke_${kind}`,
      [`gen_ai.${kind}.name`]: name,
      'bulkhead.run.attempt': lease.attempts,
    };
    const step = { name: `invoke_${kind} ${name}`, parent, attributes, duration: 'bulkhead.run.duration' } as const;
    return this.#recorder.span(step, async (span) => {
      this.#span = span;
      // Unless it settles or is interrupted.
      span.label({ 'bulkhead.run.outcome': 'waiting' });
      this.#recorder.add('bulkhead.runs.active', 1);
      try {
        return await attempt();
      } catch (error) {
        span.label({ 'bulkhead.run.outcome': 'interrupted' });
        throw error;
      } finally {
        this.#recorder.add('bulkhead.runs.active', -1);
      }
    });
  }

  model(name: string, opened: OpenModel): OpenModel {
    const traced = { name, model: opened.model, attributes: this.#ids, secrets: this.#options.secrets };
    return { ...opened, model: traceModel(this.#recorder, traced) };
  }

  /** Takes the events that clients are shown. */
  modelEvent(event: ModelEvent): void {
    if (!this.#awaitsText || event.type !== 'text' || !event.delta) return;
    this.#awaitsText = false;
    this.#recorder.record('bulkhead.time_to_first_text', Date.now() - timeOf(this.#options.submissionId));
  }

  settled(failure: BulkheadError | undefined): void {
    const outcome = !failure ? 'completed' : failure.type === 'submission_aborted' ? 'aborted' : 'failed';
    this.#span?.label({ 'bulkhead.run.outcome': outcome });
    if (outcome === 'failed') this.#span?.fail(failure!.type);
  }
}
