import type { BulkheadError, ErrorType } from '../../protocol/errors.ts';

const OUTAGES: ErrorType[] = ['git_remote_error', 'github_unavailable', 'runtime_unavailable', 'storage_full'];

/** An outage, or a limit that lifts by itself. Any other error would come again, and is better told at once. */
export const mayPass = ({ type, meta }: BulkheadError): boolean =>
  OUTAGES.includes(type) || meta?.retryAfterMs !== undefined;
