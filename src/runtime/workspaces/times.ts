import { MAX_COMMAND_MS } from '../../protocol/commands.ts';

const MINUTE_MS = 60_000;

export const DEFAULT_TIMES = {
  /** How long a sandbox stays awake without use. */
  idleMs: 15 * MINUTE_MS,
  keepAliveEveryMs: MINUTE_MS,
  /** How often the files of an awake sandbox are saved, where its provider may lose it. */
  backUpEveryMs: 5 * MINUTE_MS,
  meterEveryMs: 30_000,
  sweepEveryMs: 10 * MINUTE_MS,
  strayGraceMs: 60 * MINUTE_MS,
  collectEveryMs: 60 * MINUTE_MS,
  /** Longer than any write takes, since a write stores its blobs before the root that names them. */
  blobGraceMs: MAX_COMMAND_MS + 60 * MINUTE_MS,
};

export type Times = typeof DEFAULT_TIMES;
