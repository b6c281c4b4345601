import { BulkheadError } from '../protocol/errors.ts';

/** Only commas divide, since a person's id can hold a space. */
export const commaList = (text: string | undefined): string[] | undefined =>
  text
    ?.split(',')
    .map((item) => item.trim())
    .filter(Boolean);

export function parsePair(text: string, option: string): [name: string, value: string] {
  const at = text.indexOf('=');
  if (at < 1) throw new BulkheadError('invalid_request', `${option} must be NAME=VALUE.`);
  return [text.slice(0, at), text.slice(at + 1)];
}

export const parseLabels = (pairs: string[] | undefined): Record<string, string> | undefined =>
  pairs && Object.fromEntries(pairs.map((text) => parsePair(text, '--label')));

export function parseNumber(text: string | undefined, option: string): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  throw new BulkheadError('invalid_request', `${option} must be a number.`);
}
