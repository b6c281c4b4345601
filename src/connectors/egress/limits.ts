import { BulkheadError } from '../../protocol/errors.ts';

const MB = 1024 * 1024;

export const EGRESS_LIMITS = {
  maxRequestBytes: 16 * MB,
  /** The URL and the headers of a request. */
  maxHeadBytes: 64 * 1024,
  /** After decoding, where the server decodes. */
  maxResponseBytes: 100 * MB,
  /** From the look-up of the host to the last byte. */
  timeoutMs: 10 * 60_000,
  maxPerTenant: 16,
};

export const requestTooLarge = (): BulkheadError =>
  new BulkheadError(
    'too_large',
    `A request can carry at most ${EGRESS_LIMITS.maxRequestBytes / MB} MB, and ${EGRESS_LIMITS.maxHeadBytes / 1024} KB of URL and headers.`,
  );

export const responseTooLarge = (maxBytes: number): BulkheadError =>
  new BulkheadError('too_large', `A response can have at most ${maxBytes / MB} MB.`);
