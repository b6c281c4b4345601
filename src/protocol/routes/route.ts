import type { z } from 'zod';
import type { Scope } from '../scopes.ts';

export const DEFAULT_MAX_BODY_BYTES = 1024 * 1024;

/** What the audit log keeps of a call. Of its body, query and reply it keeps only the fields that are named here. */
export interface Audited {
  /** Such as `secret.set`. Its target is the path's parameters, or else the `id` or `tokenId` of the body or the reply. */
  action: `${string}.${string}`;
  body?: readonly string[];
  query?: readonly string[];
  reply?: readonly string[];
}

/** One operation of the HTTP API. The server, its OpenAPI document and the client are all built from these. */
export interface Route {
  method: 'GET' | 'HEAD' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With `{name}` for each of `params`. `{path}` comes last, and may hold slashes. */
  path: string;
  summary: string;
  /**
   * An admin token, `any` token, or the scope that a tenant's token needs. A `signed` route takes no token: its handler
   * checks the proof that the request itself carries, such as a signature of its raw body, and throws `bad_signature`.
   */
  access: 'admin' | 'any' | 'signed' | Scope;
  /** Every route that deletes something, or changes who may do what, says this. False is for one that needs no record. */
  audit?: Audited | false;
  params?: z.ZodObject;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** The media type of a body that is raw bytes. Any `Content-Type` is accepted for it. */
  bodyType?: string;
  maxBodyBytes?: number;
  /** 101 is a WebSocket, which also takes a ticket in place of a token. */
  status: 101 | 200 | 201 | 202 | 204;
  /** The JSON of a successful reply. */
  reply?: z.ZodType;
  /** Other media types that a successful reply can have. */
  replyTypes?: readonly string[];
}

export type TokenRoute = Route & { access: 'admin' | 'any' | Scope };

export type Parsed<Schema> = Schema extends z.ZodType ? z.output<Schema> : undefined;

export const defineRoute = <const Definition extends Route>(route: Definition): Definition => route;
