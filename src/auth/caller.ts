import { BulkheadError } from '../protocol/errors.ts';
import type { Actor } from '../protocol/identity.ts';
import type { TokenRoute } from '../protocol/routes/route.ts';

/** What a valid token says. A delegated token has its parent's `keyId`, `issuer` and `subject`. */
export interface Caller extends Pick<Actor, 'tokenId' | 'keyId' | 'issuer' | 'subject' | 'narrowing'> {
  /** Undefined for an admin. */
  tenant: string | undefined;
  scopes: readonly string[];
  issuedAt: number;
  /** When its token stops working, skew included. */
  expiresAt: number;
  parent?: Pick<Caller, 'tokenId' | 'issuedAt'>;
}

export function actorOf({ tenant, tokenId, parent, keyId, issuer, subject, narrowing }: Caller): Actor {
  const admin = tenant === undefined || undefined;
  return { tokenId, admin, parentId: parent?.tokenId, keyId, issuer, subject, narrowing };
}

export const unauthorized = (message: string): BulkheadError =>
  new BulkheadError('unauthorized', message, {
    details: 'Send "Authorization: Bearer TOKEN". `bulkhead token` makes one.',
  });

export const tokenExpired = (): BulkheadError => unauthorized('The token has expired.');

export function requireScope(caller: Caller, access: TokenRoute['access']): void {
  if (access === 'any' || caller.scopes.includes(access)) return;
  const needed = access === 'admin' ? 'an admin token' : `a tenant's token with the scope ${access}`;
  throw new BulkheadError('forbidden', `This needs ${needed}.`);
}
