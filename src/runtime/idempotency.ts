import { hash } from 'node:crypto';

/** Each owner has its own idempotency keys, so that no end user can take or find another's. */
export function hashKey(key: string, owner: string | undefined): string {
  const plain = hash('sha256', key);
  // No text in UTF-8 begins with this byte, so no key without an owner gives the same hash.
  return owner === undefined ? plain : hash('sha256', Buffer.concat([Buffer.of(0xff), Buffer.from(plain + owner)]));
}
