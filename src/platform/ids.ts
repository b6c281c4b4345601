import { randomUUID } from 'node:crypto';

/** An id that cannot be guessed and sorts by time, so that new rows land together in an index. */
export function newId(prefix: string): string {
  const random = randomUUID();
  return `${prefix}_${Date.now().toString(36).padStart(9, '0')}${random.slice(0, 8)}${random.slice(-12)}`;
}

/** When an id was made, by the clock of the server that made it. */
export const timeOf = (id: string): number => parseInt(id.slice(id.indexOf('_') + 1).slice(0, 9), 36);
