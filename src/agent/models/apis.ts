import { registerHooks } from 'node:module';
import { extname } from 'node:path';
import type { Api, ProviderStreams } from '@earendil-works/pi-ai';

/** Makes the module our own copy, so that a program which embeds us and uses pi-ai still gets the original. */
const MARK = '?bulkhead';
const beside = (name: string): string => new URL(name + extname(import.meta.filename), import.meta.url).href;
const CLIENTS = new Map([
  ['openai', beside('openai-client')],
  ['@anthropic-ai/sdk', beside('anthropic-client')],
]);

const loaded = new Map<Api, Promise<ProviderStreams>>();

async function importApi(api: Api): Promise<ProviderStreams> {
  const url = import.meta.resolve(`@earendil-works/pi-ai/api/${api}`) + MARK;
  const hooks = registerHooks({
    resolve: (specifier, context, next) =>
      next((context.parentURL === url && CLIENTS.get(specifier)) || specifier, context),
  });
  try {
    return (await import(url)) as ProviderStreams;
  } finally {
    hooks.deregister();
  }
}

/** pi-ai's code for one wire protocol, with our own small clients in place of the vendors' packages. */
export function loadApi(api: Api): Promise<ProviderStreams> {
  if (!loaded.has(api)) loaded.set(api, importApi(api));
  return loaded.get(api)!;
}
