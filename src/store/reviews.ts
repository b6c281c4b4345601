import { sql } from 'kysely';
import type { Page, PageQuery } from '../protocol/common.ts';
import type { ReviewState } from '../protocol/review-jobs.ts';
import { insertJobs, type NewJob } from './jobs.ts';
import { toPage } from './paging.ts';
import type { Db } from './schema.ts';

export interface ReviewRow {
  tenant: string;
  id: string;
  state: ReviewState;
  /** Names the pull request, if it is of one. */
  subject: string | null;
  head: string | null;
  /** It has ended, and its conversations are gone, with their workspaces. */
  released: 0 | 1;
  idempotency_key: string | null;
  fingerprint: string | null;
  created_at: number;
  updated_at: number;
  request: string;
  error: string | null;
  conversations: string;
  report: string | null;
  /** What the first attempt read from the pull request, so that another goes on with the same. */
  pinned: string | null;
}

export type ReviewChange = Partial<
  Pick<ReviewRow, 'state' | 'head' | 'released' | 'error' | 'conversations' | 'report' | 'pinned'>
>;

/** Without what can be large. */
export type ReviewOutline = Omit<ReviewRow, 'report' | 'pinned'>;

const OUTLINE = [
  'tenant',
  'id',
  'state',
  'subject',
  'head',
  'released',
  'idempotency_key',
  'fingerprint',
  'created_at',
  'updated_at',
  'request',
  'error',
  'conversations',
] as const;

export function reviewQueries(db: Db, tenant: string) {
  const reviews = () => db.selectFrom('reviews').where('tenant', '=', tenant);
  const addJobs = (trx: Db, jobs: readonly NewJob[]) =>
    insertJobs(
      trx,
      jobs.map((job) => ({ ...job, tenant })),
    );

  return {
    get: (id: string): Promise<ReviewRow | undefined> => reviews().selectAll().where('id', '=', id).executeTakeFirst(),

    withKey: (key: string): Promise<ReviewRow | undefined> =>
      reviews().selectAll().where('idempotency_key', '=', key).executeTakeFirst(),

    async list({ after, limit, state }: PageQuery & { state?: ReviewState }): Promise<Page<ReviewOutline>> {
      let query = reviews().select(OUTLINE).orderBy('id', 'desc');
      if (after !== undefined) query = query.where('id', '<', after);
      if (state !== undefined) query = query.where('state', '=', state);
      return toPage(await query.limit(limit + 1).execute(), limit, (row) => row.id);
    },

    /** Newest first. */
    unreleased(subject?: string): Promise<ReviewOutline[]> {
      const query = reviews().select(OUTLINE).where('released', '=', sql.lit(0)).orderBy('id', 'desc');
      return (subject === undefined ? query : query.where('subject', '=', subject)).execute();
    },

    async countQueued(): Promise<number> {
      const queued = reviews().where('released', '=', sql.lit(0)).where('state', '=', 'queued');
      return Number((await queued.select(db.fn.countAll().as('count')).executeTakeFirstOrThrow()).count);
    },

    /** The later reviews of the same pull request and commit that have begun. */
    repeatsOf({ id, subject, head }: ReviewOutline): Promise<ReviewOutline[]> {
      const query = reviews().select(OUTLINE).where('id', '>', id).where('subject', '=', subject);
      return query.where('head', '=', head).where('state', '!=', 'queued').execute();
    },

    /** In one commit with its job. False if its idempotency key is taken. */
    insert(row: ReviewRow, job: NewJob): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        const query = trx.insertInto('reviews').values({ ...row, tenant });
        const result = await query.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
        return Boolean(result.numInsertedOrUpdatedRows && (await addJobs(trx, [job])));
      });
    },

    /** In one commit with the jobs that follow from it. Undefined, and no jobs, unless it was in one of those states. */
    update(id: string, from: readonly ReviewState[], change: ReviewChange, jobs: readonly NewJob[] = []) {
      return db.transaction().execute(async (trx): Promise<ReviewRow | undefined> => {
        const query = trx.updateTable('reviews').set({ ...change, updated_at: Date.now() });
        const own = query.where('tenant', '=', tenant).where('id', '=', id).where('state', 'in', from);
        const row = await own.returningAll().executeTakeFirst();
        if (row) await addJobs(trx, jobs);
        return row;
      });
    },
  };
}
