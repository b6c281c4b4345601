import { BulkheadError } from '../protocol/errors.ts';

/** A fault is refused with its line. */
export async function parseYaml(text: string, what: string): Promise<unknown> {
  // Loaded here, since most repositories have no settings.
  const { parseDocument } = await import('yaml');
  // Text that was copied from a web page has no-break spaces.
  const document = parseDocument(text.replaceAll('\u00a0', ' '));
  try {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS();
  } catch (cause) {
    const reason = (cause as Error).message.split('\n')[0]!.replace(/:$/, '');
    throw new BulkheadError('invalid_request', `Invalid ${what}: ${reason}.`);
  }
}
