import { LRUCache } from 'lru-cache';
import { Journal, type JournalRecord } from '../../agent/journal.ts';
import type { ConversationQueries } from '../../store/conversations.ts';
import type { ConversationRow } from '../../store/schema.ts';

const CACHE_LENGTH = 32 * 1024 * 1024;
/** What a journal takes up beside its records. */
const OVERHEAD = 2000;

export interface OpenJournal {
  journal: Journal;
  /** The number of the running submission's next record. */
  nextSeq: number;
}

/** Keeps the journals of conversations between their submissions, so that a run reads only what is new. */
export class Journals {
  readonly #settled = new LRUCache<string, { tenant: string; journal: Journal; through: number }>({
    maxSize: CACHE_LENGTH,
    sizeCalculation: ({ journal }) => journal.length + OVERHEAD,
  });

  /** `input` is the running submission's first record, if the caller has it and knows that there is no other. */
  async take(queries: ConversationQueries, row: ConversationRow, input?: JournalRecord): Promise<OpenJournal> {
    const { journal, through } = this.#settled.get(row.uid) ?? { journal: new Journal(), through: 0 };
    // The run changes it, and may then fail to store those changes.
    this.drop(row);
    if (input && through === row.settled) {
      journal.apply(input, JSON.stringify(input).length);
      return { journal, nextSeq: 1 };
    }
    const records = await queries.records(row.uid, through + 1, row.settled + 1);
    for (const { body } of records) journal.apply(JSON.parse(body) as JournalRecord, body.length);
    // Empty only if the conversation has been deleted, in which case the first write fails.
    return { journal, nextSeq: (records.at(-1)?.seq ?? 0) + 1 };
  }

  /** Call with the row that the submission's settlement left. */
  keep(row: ConversationRow, journal: Journal): void {
    this.#settled.set(row.uid, { tenant: row.tenant, journal, through: row.settled });
  }

  drop(row: ConversationRow): void {
    this.#settled.delete(row.uid);
  }

  forget(tenants: ReadonlySet<string>): void {
    for (const [uid, { tenant }] of Array.from(this.#settled)) if (tenants.has(tenant)) this.#settled.delete(uid);
  }
}
