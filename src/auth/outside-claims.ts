import { hash } from 'node:crypto';
import type { JWTPayload } from 'jose';
import { Label } from '../protocol/common.ts';
import type { Trust } from '../protocol/issuers.ts';
import { CLOCK_SKEW_MS, unauthorized, type Caller } from './caller.ts';

/** Names such as `https://example.com/org` hold dots, so the whole name is tried before a path. */
function claimOf(claims: unknown, name: string): unknown {
  if (typeof claims !== 'object' || claims === null) return undefined;
  const own = (key: string): unknown => (Object.hasOwn(claims, key) ? claims[key as keyof object] : undefined);
  const step = Object.keys(claims).find((key) => name.startsWith(`${key}.`));
  return own(name) ?? (step === undefined ? undefined : claimOf(own(step), name.slice(step.length + 1)));
}

/** Some issuers give ids as numbers. One that JSON has rounded could be somebody else's. */
const asLabel = (value: unknown): string | undefined =>
  Label.safeParse(Number.isSafeInteger(value) ? String(value) : value).data;

export function requiredLabel(claims: JWTPayload, name: string): string {
  const value = asLabel(claimOf(claims, name));
  if (value === undefined) throw unauthorized(`The token's claim "${name}" is missing, or is not one name.`);
  return value;
}

export function checkRequired(claims: JWTPayload, { require = {} }: Trust): void {
  for (const [name, allowed] of Object.entries(require)) {
    const values: unknown[] = [claimOf(claims, name)].flat();
    if (![allowed].flat().some((value) => values.includes(value)))
      throw unauthorized(`The token's claim "${name}" does not have a value that is trusted.`);
  }
}

/** Without a `jti`, a hash of all but the signature, which has more than one valid spelling. */
export const tokenIdOf = (token: string, { jti }: JWTPayload): string =>
  asLabel(jti) ?? hash('sha256', token.slice(0, token.lastIndexOf('.')));

/** All that a verified token says, except for its tenant. */
export function readClaims(token: string, claims: JWTPayload, trust: Trust): Omit<Caller, 'tenant'> {
  const { scopes, scopeClaim, ownerClaim } = trust;
  // Such a token would be beyond every revocation up to a time.
  if (claims.iat! * 1000 > Date.now() + CLOCK_SKEW_MS) throw unauthorized("The token's iat is in the future.");
  const listed = scopeClaim === undefined ? scopes : claimOf(claims, scopeClaim);
  const named: unknown[] = typeof listed === 'string' ? listed.split(' ') : [listed].flat();
  return {
    tokenId: tokenIdOf(token, claims),
    subject: asLabel(claims.sub),
    scopes: scopes.filter((scope) => named.includes(scope)),
    narrowing: ownerClaim === undefined ? undefined : { owner: requiredLabel(claims, ownerClaim) },
    issuedAt: Math.floor(claims.iat! * 1000),
    expiresAt: Math.min(Math.floor(claims.exp! * 1000) + CLOCK_SKEW_MS, 2 ** 52),
  };
}
