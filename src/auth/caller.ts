import { BulkheadError } from '../protocol/errors.ts';
import type { Actor } from '../protocol/identity.ts';
import type { TokenRoute } from '../protocol/routes/route.ts';

export const CLOCK_SKEW_MS = 5000;

/** What a valid token says. A delegated token has its parent's `keyId`, `issuer` and `subject`. */
export interface Caller extends Pick<Actor, 'tokenId' | 'keyId' | 'issuer' | 'subject' | 'narrowing'> {
  /** Undefined for an admin. */
  tenant: string | undefined;
  scopes: readonly string[];
  issuedAt: number;
  /** When its token stops working, skew included. */
  expiresAt: number;
  parent?: Pick<Caller, 'tokenId' | 'issuedAt' | 'signingKey'>;
  /** The id of our key that signed it. */
  signingKey?: string;
  /** The id of the binding by which `issuer` spoke for the tenant. */
  binding?: string;
  /** Tells its tenant from a later one with the same id. */
  tenantCreatedAt?: number;
}

export function actorOf({ tenant, tokenId, parent, keyId, issuer, subject, narrowing }: Caller): Actor {
  const admin = tenant === undefined || undefined;
  return { tokenId, admin, parentId: parent?.tokenId, keyId, issuer, subject, narrowing };
}

/** A token ends when any of these is retired. */
export const signingKeysOf = ({ signingKey, parent }: Caller): string[] =>
  [signingKey, parent?.signingKey].filter((id) => id !== undefined);

export const unauthorized = (message: string): BulkheadError =>
  new BulkheadError('unauthorized', message, {
    details: 'Send "Authorization: Bearer TOKEN". `bulkhead token` makes one.',
  });

export const tokenExpired = (): BulkheadError => unauthorized('The token has expired.');

export const tokenInvalid = (): BulkheadError => unauthorized('The token is not valid for this server.');

/** For work that carries on when the server stops, but not once its token has been found to be good no more. */
export function throwIfCutOff({ reason }: AbortSignal): void {
  if (reason instanceof BulkheadError && reason.meta?.interrupted) throw reason;
}

export function requireScope(caller: Caller, access: TokenRoute['access']): void {
  if (access === 'any' || caller.scopes.includes(access)) return;
  const needed = access === 'admin' ? 'an admin token' : `a tenant's token with the scope ${access}`;
  const details = caller.tenant ? undefined : "This one is an admin's. `bulkhead token --tenant ID` makes a tenant's.";
  throw new BulkheadError('forbidden', `This needs ${needed}.`, { details });
}
