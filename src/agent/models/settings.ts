import { BulkheadError } from '../../protocol/errors.ts';
import type { Payer } from '../../protocol/usage.ts';
import { COMPATIBLE, type Provider, PROVIDERS } from './providers.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface ModelAccess {
  /** Whether the tenant may use the operator's keys and OpenAI-compatible server. */
  operatorModels: boolean;
  secrets: ReadonlyMap<string, string>;
}

/** Where one run's calls go. */
export interface Endpoint {
  /** Unset for the vendor's own. */
  baseUrl: string | undefined;
  /** Whether the tenant chose the URL. */
  guarded: boolean;
  key: Setting | undefined;
  payer: Payer;
  contextWindow: number | undefined;
}

interface Setting {
  name: string;
  value: string;
}

export const COMPATIBLE_MODEL = 'OPENAI_COMPATIBLE_MODEL';
export const IDLE_TIMEOUT = 'BULKHEAD_MODEL_IDLE_TIMEOUT_MS';
const CONTEXT_WINDOW = 'OPENAI_COMPATIBLE_CONTEXT_WINDOW';

export const MODEL_KEY_NAMES: readonly string[] = PROVIDERS.flatMap((provider) => provider.keyNames);

/** The keys that are sent to the address in this setting. None unless it is a base URL. */
export const keysSentTo = (name: string): readonly string[] =>
  PROVIDERS.find(({ baseUrlNames }) => baseUrlNames.includes(name))?.keyNames ?? [];

/** The settings of this layer. It also honours the general `HTTPS_PROXY` and `NO_PROXY`. */
export const MODEL_SETTING_NAMES: readonly string[] = [
  ...MODEL_KEY_NAMES,
  ...PROVIDERS.flatMap((provider) => provider.baseUrlNames),
  CONTEXT_WINDOW,
  COMPATIBLE_MODEL,
  IDLE_TIMEOUT,
];

/**
 * Removes what the vendors' SDKs would read by themselves and send to any server, a tenant's included, such as
 * `ANTHROPIC_CUSTOM_HEADERS`. Call it once the configuration has been read.
 */
export function scrubModelEnvironment(env: Record<string, string | undefined>): void {
  const read = /^(ANTHROPIC_|OPENAI_|OPENROUTER_|GEMINI_|GOOGLE_(GENAI_|GEMINI_|VERTEX_|API_KEY$)|PI_CACHE_RETENTION$)/;
  for (const name of Object.keys(env)) if (read.test(name)) delete env[name];
}

/** The first of `names` that is not blank. */
export function firstSet(
  values: ReadonlyMap<string, string | undefined>,
  names: readonly string[],
): Setting | undefined {
  for (const name of names) {
    const value = values.get(name)?.trim();
    if (value) return { name, value };
  }
  return undefined;
}

export function wholeNumber(setting: Setting | undefined): number | undefined {
  if (!setting) return undefined;
  if (/^[1-9]\d{0,8}$/.test(setting.value)) return Number(setting.value);
  throw new BulkheadError('invalid_request', `${setting.name} must be a whole number from 1 to 999999999.`);
}

function checkedUrl({ name, value }: Setting): string {
  if (/^https?:\/\//i.test(value) && URL.canParse(value)) return value;
  throw new BulkheadError('invalid_request', `${name} must be a URL that starts with http:// or https://.`);
}

function checkedKey(key: Setting): Setting {
  if (!/^[ -~]+$/.test(key.value)) {
    throw new BulkheadError(
      'model_key_missing',
      `${key.name} holds a line break or another character that no key has.`,
    );
  }
  // Given one of these, pi-ai would present itself as Claude Code.
  if (key.value.includes('sk-ant-oat')) {
    throw new BulkheadError('model_key_missing', `${key.name} holds a Claude subscription token, not an API key.`);
  }
  return key;
}

function missing(provider: Provider, name: string | undefined, operatorModels: boolean): BulkheadError {
  const remedy = operatorModels
    ? `set the environment variable ${name}, or a tenant secret of that name`
    : `set the tenant secret ${name}, or ask the operator to grant operatorModels`;
  return new BulkheadError('model_key_missing', `To use ${provider.id} models, ${remedy}.`);
}

export function chooseEndpoint(
  provider: Provider,
  operator: ReadonlyMap<string, string | undefined>,
  { operatorModels, secrets }: ModelAccess,
): Endpoint {
  const ownUrl = firstSet(secrets, provider.baseUrlNames);
  const url = ownUrl ?? firstSet(operator, provider.baseUrlNames);
  const usable = operatorModels && !ownUrl ? operator : secrets;
  const ownKey = firstSet(secrets, provider.keyNames);
  const key = ownKey ?? firstSet(usable, provider.keyNames);
  const isCompatible = provider === COMPATIBLE;
  if (isCompatible) {
    if (!firstSet(usable, provider.baseUrlNames)) throw missing(provider, provider.baseUrlNames[0], operatorModels);
  } else if (!key) {
    if (!ownUrl) throw missing(provider, provider.keyNames[0], operatorModels);
    throw new BulkheadError(
      'model_key_missing',
      `Set the tenant secret ${provider.keyNames[0]}: the operator's key is never sent to a tenant's ${ownUrl.name}.`,
    );
  }
  if (!operatorModels && !ownUrl && url && /^https?:\/\/[^/]*@/i.test(url.value)) {
    throw new BulkheadError('forbidden', `The operator's ${url.name} holds credentials, so it needs operatorModels.`, {
      details: `Set the tenant secret ${url.name} to the vendor's own address.`,
    });
  }
  return {
    baseUrl: url && checkedUrl(url),
    guarded: ownUrl !== undefined,
    key: key && checkedKey(key),
    // The operator's own server may take any key at all.
    payer: (isCompatible ? ownUrl : ownKey) ? 'tenant' : 'operator',
    contextWindow: isCompatible ? wholeNumber(firstSet(usable, [CONTEXT_WINDOW])) : undefined,
  };
}
