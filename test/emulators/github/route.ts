import type { IncomingMessage } from 'node:http';
import type { Json } from '../../support/scripted-model-dialects.ts';
import type { Permission, Pull, Repository, Token } from './state.ts';

export const MAX_BODY_LENGTH = 65_536;

export interface Call {
  request: IncomingMessage;
  url: URL;
  /** The named groups of the pattern. */
  params: Record<string, string>;
  /** Parsed if it is JSON, and otherwise text. */
  body: Json;
  token: Token;
  /** Set if the pattern has `REPO`, or `PULL` after it. */
  repository: Repository;
  pull: Pull;
}

export type Reply = [status: number, body?: unknown, headers?: Record<string, string>];

/**
 * The pattern is a regular expression for the whole of `METHOD /path`, without `/api/v3`.
 * A GET needs the permission to read, and the rest to write. With `none`, the route checks the caller itself.
 */
export type Route = [pattern: string, needs: Permission | 'token' | 'none', handle: (call: Call) => Reply];

export const REPO = '/repos/(?<repository>[^/]+/[^/]+)';
export const PULL = '(?<pull>\\d+)';

/** Throw it to answer with GitHub's error body. */
export class Refusal extends Error {
  readonly reply: Reply;

  constructor(status: number, message: string, errors?: unknown[], headers?: Record<string, string>) {
    super(message);
    this.reply = [status, { message, errors, status: String(status) }, headers];
  }
}

export const invalid = (resource: string, field: string, message: string) =>
  new Refusal(422, 'Validation Failed', [{ resource, field, code: 'custom', message }]);

export function found<T>(value: T | undefined): T {
  if (value === undefined) throw new Refusal(404, 'Not Found');
  return value;
}

export function checkBody(resource: string, body: unknown): string {
  if (typeof body !== 'string' || body.trim() === '') throw invalid(resource, 'body', 'Body cannot be blank');
  if (Array.from(body).length <= MAX_BODY_LENGTH) return body;
  throw invalid(resource, 'body', `Body is too long (maximum is ${MAX_BODY_LENGTH} characters)`);
}

/** One page of a list. `field` names the list where GitHub wraps it in an object. */
export function paged({ url }: Call, items: unknown[], field?: string): Reply {
  const size = Math.min(Number(url.searchParams.get('per_page') ?? 30), 100);
  const number = Number(url.searchParams.get('page') ?? 1);
  const last = Math.ceil(items.length / size);
  const link = (page: number, relation: string) => {
    const target = new URL(url);
    target.searchParams.set('page', String(page));
    return `<${target.href}>; rel="${relation}"`;
  };
  const links = [
    ...(number > 1 ? [link(number - 1, 'prev')] : []),
    ...(number < last ? [link(number + 1, 'next'), link(last, 'last')] : []),
  ];
  const page = items.slice((number - 1) * size, number * size);
  const body = field ? { total_count: items.length, [field]: page } : page;
  return [200, body, links.length > 0 ? { link: links.join(', ') } : {}];
}
