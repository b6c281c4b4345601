import { DaytonaConnectionError, DaytonaError, DaytonaTimeoutError } from '@daytonaio/sdk';
import { DriverError, type FailureKind } from '../remote/driver.ts';
import { kindOfStatus } from '../remote/failures.ts';

export function classify(error: unknown): FailureKind | undefined {
  if (error instanceof DriverError) return error.kind;
  if (error instanceof DaytonaConnectionError || error instanceof DaytonaTimeoutError) return 'transient';
  // A download that was cut.
  if ((error as NodeJS.ErrnoException | undefined)?.code === 'ECONNRESET') return 'transient';
  const status = error instanceof DaytonaError ? error.statusCode : undefined;
  return status === undefined ? undefined : kindOfStatus(status);
}
