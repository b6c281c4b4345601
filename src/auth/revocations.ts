import { clock } from '../platform/clock.ts';
import { BulkheadError } from '../protocol/errors.ts';
import { MAX_EXCHANGED_MS, type Revocation } from '../protocol/identity.ts';
import type { RevocationRow } from '../store/revocations.ts';
import { CLOCK_SKEW_MS, type Caller } from './caller.ts';

// A revocation names a subject. Each token falls under a few, which are all that has to be looked up for it.

export const ALL_TOKENS = 'all';
const WHENEVER = Number.MAX_SAFE_INTEGER;
/** For servers whose clocks differ. */
const MARGIN_MS = 3_600_000;

/** Each subject of a token, with the time that a revocation of it has to reach. */
export function subjectsOf({ tokenId, issuedAt, parent, keyId, narrowing }: Caller): Map<string, number> {
  const subjects = new Map([
    [ALL_TOKENS, parent?.issuedAt ?? issuedAt],
    [`token:${tokenId}`, issuedAt],
  ]);
  if (parent) subjects.set(`token:${parent.tokenId}`, issuedAt);
  if (keyId !== undefined) subjects.set(`key:${keyId}`, issuedAt);
  if (narrowing?.owner !== undefined) subjects.set(`owner:${narrowing.owner}`, issuedAt);
  return subjects;
}

/** It is kept for ever unless the token's expiry is known. */
export const ofToken = (tokenId: string, expiresAt?: number): RevocationRow => ({
  subject: `token:${tokenId}`,
  up_to: WHENEVER,
  expires_at: expiresAt === undefined ? null : expiresAt + MARGIN_MS,
});

export const ofKey = (keyId: string): RevocationRow => ({
  subject: `key:${keyId}`,
  up_to: WHENEVER,
  expires_at: clock.now() + MAX_EXCHANGED_MS + MARGIN_MS,
});

export function ofRequest({ tokenId, owner, before = clock.now() }: Revocation): RevocationRow {
  if (tokenId !== undefined) return ofToken(tokenId);
  // A revocation cannot be taken back, so one that reached ahead would lock the tenant out.
  if (before > clock.now() + CLOCK_SKEW_MS) throw new BulkheadError('invalid_request', '`before` is in the future.');
  const subject = owner === undefined ? ALL_TOKENS : `owner:${owner}`;
  return { subject, up_to: Math.min(before, clock.now()), expires_at: null };
}
