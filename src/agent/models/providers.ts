import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { Api, Model as PiModel } from '@earendil-works/pi-ai';

const MAX_OUTPUT_TOKENS = 64_000;

export type ModelSpec = PiModel<Api>;

export interface Provider {
  id: string;
  /** Of each list, the first name that is set counts. */
  keyNames: readonly string[];
  baseUrlNames: readonly string[];
  defaultModel?: string;
}

export const COMPATIBLE: Provider = {
  id: 'openai-compatible',
  keyNames: ['OPENAI_COMPATIBLE_API_KEY'],
  baseUrlNames: ['OPENAI_COMPATIBLE_BASE_URL'],
};

/** In the order in which a default model is sought. */
export const PROVIDERS: readonly Provider[] = [
  {
    id: 'anthropic',
    keyNames: ['ANTHROPIC_API_KEY'],
    baseUrlNames: ['ANTHROPIC_BASE_URL'],
    defaultModel: 'claude-sonnet-5-6',
  },
  { id: 'openai', keyNames: ['OPENAI_API_KEY'], baseUrlNames: ['OPENAI_BASE_URL'], defaultModel: 'gpt-6.2-sol' },
  {
    id: 'google',
    keyNames: ['GEMINI_API_KEY', 'GOOGLE_API_KEY'],
    baseUrlNames: ['GEMINI_BASE_URL', 'GOOGLE_BASE_URL', 'GOOGLE_GEMINI_BASE_URL'],
    defaultModel: 'gemini-pro-latest',
  },
  {
    id: 'openrouter',
    keyNames: ['OPENROUTER_API_KEY'],
    baseUrlNames: ['OPENROUTER_BASE_URL'],
    defaultModel: 'anthropic/claude-sonnet-5.6',
  },
  COMPATIBLE,
];

/** pi-ai's list of a vendor's models with their prices and limits, loaded when it is first needed. */
export function loadModelList({ id }: Provider): Map<string, ModelSpec> {
  const path = fileURLToPath(import.meta.resolve(`@earendil-works/pi-ai/providers/${id}.models`));
  const models: Record<string, ModelSpec> = createRequire(import.meta.url)(path)[`${id.toUpperCase()}_MODELS`];
  return new Map(Object.entries(models));
}

/** All that can be assumed of a model on an OpenAI-compatible server. A limit of 0 is an unknown one. */
export function compatibleSpec(id: string): ModelSpec {
  return {
    id,
    name: id,
    api: 'openai-completions',
    provider: COMPATIBLE.id,
    baseUrl: '',
    input: ['text', 'image'],
    reasoning: true,
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 0,
    maxTokens: 0,
    compat: { supportsStore: false },
  };
}

/** What a vendor's model is allowed for a reply. Some providers count that against the window. */
export const outputAllowance = (spec: ModelSpec): number =>
  Math.min(spec.maxTokens, MAX_OUTPUT_TOKENS, Math.ceil(spec.contextWindow / 4));

/** Takes a base URL with or without its version, since each SDK has its own idea of who adds that. */
export function baseUrlFor(api: Api, baseUrl: string): string {
  const url = baseUrl.replace(/\/$/, '');
  if (api === 'anthropic-messages') return url.replace(/\/v1$/, '');
  if (api === 'google-generative-ai' && !/\/v\d\w*$/.test(url)) return `${url}/v1beta`;
  return url;
}
