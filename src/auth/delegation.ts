import { BulkheadError } from '../protocol/errors.ts';
import { DELEGABLE_SCOPES, type IssuedToken, type NewToken } from '../protocol/identity.ts';
import type { Scope } from '../protocol/scopes.ts';
import { CLOCK_SKEW_MS, requireScope, type Caller } from './caller.ts';
import type { Tokens } from './tokens.ts';

/**
 * An end user who could approve calls, or run commands in the agent's workspace, could go around the agent's
 * approval rules. So both have to be asked for.
 */
function usualScopes({ agent, workspace }: NewToken): Scope[] {
  return [
    ...(agent !== undefined || workspace === undefined ? (['conversations:read', 'conversations:write'] as const) : []),
    ...(workspace !== undefined ? (['workspaces:read', 'workspaces:write'] as const) : []),
  ];
}

/** `tokens:write` cannot be delegated, so a parent is never narrowed itself, and has no parent. */
export function delegate(tokens: Tokens, parent: Caller, request: NewToken): Promise<IssuedToken> {
  const { scopes: wanted, ttlMs, ...narrowing } = request;
  const held = usualScopes(request).filter((scope) => parent.scopes.includes(scope));
  const scopes = wanted ?? (held.length > 0 ? held : usualScopes(request));
  for (const scope of scopes) {
    if (!DELEGABLE_SCOPES.includes(scope)) {
      throw new BulkheadError(
        'invalid_request',
        `The scope ${scope} is over the whole tenant, and cannot be delegated.`,
        {
          details: `A delegated token can have ${DELEGABLE_SCOPES.join(', ')}.`,
        },
      );
    }
    requireScope(parent, scope);
  }
  const { tenant, tenantCreatedAt, tokenId, issuedAt, signingKey, keyId, issuer, binding, subject } = parent;
  return tokens.issue(
    {
      tenant: tenant!,
      tenantCreatedAt,
      scopes,
      narrowing,
      parent: { tokenId, issuedAt, signingKey },
      keyId,
      issuer,
      binding,
      subject,
    },
    Math.min(Date.now() + ttlMs, parent.expiresAt - CLOCK_SKEW_MS),
  );
}
