import { randomUUID } from 'node:crypto';
import { clock } from '../platform/clock.ts';
import type { Logger } from '../platform/logger.ts';
import type { AuditActor } from '../protocol/audit.ts';
import { ADMIN_LOG, firstIdAt, type AuditRow, type Outcome } from '../store/audit.ts';
import { toPublicError } from '../store/storage-error.ts';
import type { Store } from '../store/store.ts';

const MAX_DETAIL_LENGTH = 4096;

/** Neither may hold a secret. */
export interface Facts {
  target?: string;
  details?: Record<string, unknown>;
}

export interface Deed extends Facts {
  action: string;
  actor: AuditActor;
  /** The tenant that it concerns, if any. */
  tenant: string | undefined;
  /** For what the operator does with no admin token. */
  byOperator?: boolean;
}

function encode({ target, details = {} }: Facts): Pick<AuditRow, 'target' | 'details'> {
  const bounded = Object.entries(details).map(([name, value]) => [
    name,
    JSON.stringify(value ?? null).length > MAX_DETAIL_LENGTH ? '[too large to record]' : value,
  ]);
  return { target: target ?? null, details: JSON.stringify(Object.fromEntries(bounded)) };
}

/** The record of who did what. */
export class Audit {
  readonly #writes: Store['audit'];
  readonly #logger: Logger;
  /** Keeps the entries of one millisecond in order. */
  #last = { at: 0, count: 0 };

  constructor(store: Store, logger: Logger) {
    this.#writes = store.audit;
    this.#logger = logger;
  }

  /** The entry is on disk before `work` starts, so nothing can happen unrecorded. How it ended is added afterwards. */
  async record<Result>(
    deed: Deed,
    work: () => Result | Promise<Result>,
    describe: (result: Result) => Facts = () => ({}),
  ): Promise<Result> {
    const { action, actor, tenant, byOperator } = deed;
    const row: AuditRow = {
      tenant: actor.admin || byOperator ? ADMIN_LOG : (tenant ?? ADMIN_LOG),
      ...this.#stamp(),
      action,
      actor: JSON.stringify(actor),
      about: tenant ?? null,
      ...encode(deed),
    };
    await this.#writes.begin(row);
    let result: Result;
    try {
      result = await work();
    } catch (error) {
      await this.#finish(row, { error: toPublicError(error).type, ...encode({}) });
      throw error;
    }
    await this.#finish(row, { error: null, ...encode(describe(result)) });
    return result;
  }

  /** The caller has to hear how its action went, even if the log cannot. */
  async #finish(row: AuditRow, outcome: Outcome): Promise<void> {
    await this.#writes
      .finish(row, outcome)
      .catch((err: unknown) => this.#logger.error({ err, entry: row.id }, 'Could not record how an action ended'));
  }

  #stamp(): Pick<AuditRow, 'id' | 'at'> {
    const at = clock.now();
    const { count } = (this.#last = { at, count: at === this.#last.at ? this.#last.count + 1 : 0 });
    return { at, id: firstIdAt(at) + count.toString(36).padStart(3, '0') + randomUUID().slice(-12) };
  }
}
