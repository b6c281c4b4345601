import type { Model, ModelEvent } from '../../agent/models/model.ts';
import { COMPATIBLE, PROVIDERS } from '../../agent/models/providers.ts';
import { telemetry, type Attributes, type Recorder } from '../../platform/telemetry/index.ts';
import { OTHER } from '../../platform/telemetry/metrics.ts';
import { promptTokens, type Charge, type Usage } from '../../protocol/usage.ts';
import { FINISH_REASONS, inputOf, outputOf } from './content.ts';

/** Only a vendor's models are on a list. Any other can be named anything. */
function describe(name: string): { id: string; labels: Attributes } {
  const provider = PROVIDERS.find(({ id }) => name.startsWith(`${id}/`));
  const id = provider ? name.slice(provider.id.length + 1) : name;
  const labels = {
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': provider?.id === 'google' ? 'gcp.gemini' : (provider?.id ?? OTHER),
    'gen_ai.request.model': provider && provider !== COMPATIBLE ? id : OTHER,
  };
  return { id, labels };
}

/** By the conventions, input includes what was cached. */
const tokensOf = (usage: Usage) =>
  [
    ['input_tokens', promptTokens(usage)],
    ['output_tokens', usage.outputTokens],
    ['cache_read.input_tokens', usage.cacheReadTokens],
    ['cache_write.input_tokens', usage.cacheWriteTokens],
  ] as const;

/** Counts what the tenant is charged for, which includes calls that were cut off. */
export function countTokens({ model, usage }: Charge): void {
  if (!telemetry) return;
  const labels = { ...describe(model).labels, 'gen_ai.token.modality': 'unknown' };
  for (const [kind, count] of tokensOf(usage))
    if (count > 0) telemetry.add(`gen_ai.client.inference.usage.${kind}`, count, labels);
}

export interface TracedModel {
  name: string;
  model: Model;
  /** For each of its spans. */
  attributes: Attributes;
  secrets(this: void): readonly string[];
}

export function traceModel(recorder: Recorder, { name, model, attributes, secrets }: TracedModel): Model {
  const { id, labels } = describe(name);
  const step = {
    name: `chat ${id}`,
    kind: 'CLIENT',
    duration: 'gen_ai.client.inference.duration',
    labels,
    attributes: { ...attributes, 'gen_ai.request.model': id, 'gen_ai.request.stream': true },
  } as const;
  return (request, onEvent) =>
    recorder.span(step, async (span) => {
      const captures = recorder.capturesContent && span.isRecording();
      if (captures) span.setAttributes(inputOf(request, secrets()));
      let hasBegun = false;
      const note = (event: ModelEvent): void => {
        if (event.type === 'retry') return void span.addEvent('retry', { 'bulkhead.retry.delay_ms': event.delayMs });
        if (hasBegun) return;
        hasBegun = true;
        const ms = span.elapsedMs();
        span.setAttributes({ 'gen_ai.response.time_to_first_chunk': ms / 1000 });
        recorder.record('gen_ai.client.inference.time_to_first_chunk', ms, labels);
      };
      const reply = await model(request, (event) => (note(event), onEvent(event)));
      span.setAttributes({
        'gen_ai.response.finish_reasons': [FINISH_REASONS[reply.stop]],
        ...Object.fromEntries(tokensOf(reply.usage).map(([kind, count]) => [`gen_ai.usage.${kind}`, count])),
        ...(captures && outputOf(reply, secrets())),
      });
      return reply;
    });
}
