import { z } from 'zod';
import { validate } from '../../protocol/common.ts';
import type { IssuedToken } from '../../protocol/identity.ts';
import { SCOPES, type Scope } from '../../protocol/scopes.ts';
import { parseDuration } from '../duration.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';

export interface GrantOptions extends CommonOptions {
  scope?: string[];
  ttl?: string;
}

export const parseScopes = (given: string[] | undefined): Scope[] | undefined =>
  validate(
    z.array(z.enum(SCOPES)).optional(),
    given?.flatMap((names) => names.split(/[\s,]+/)),
    '--scope',
  );

export const grantOf = ({ scope, ttl }: GrantOptions) => ({
  scopes: parseScopes(scope),
  ttlMs: parseDuration(ttl, '--ttl'),
});

/** The token alone, so that a shell can capture it. */
export const printToken = (issued: IssuedToken, { json }: CommonOptions): Promise<void> =>
  json ? printJson(issued) : print([issued.token]);
