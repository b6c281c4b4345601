import { insertJobs, type NewJob } from './jobs.ts';
import type { Db } from './schema.ts';

export interface ReviewRow {
  tenant: string;
  id: string;
  state: 'queued' | 'running' | 'posting' | 'completed' | 'failed' | 'aborted';
  /** Names the pull request, if it is of one. */
  subject: string | null;
  head: string | null;
  /** Its workspaces are gone, so its conversations cannot go on. */
  released: 0 | 1;
  idempotency_key: string | null;
  fingerprint: string | null;
  created_at: number;
  updated_at: number;
  request: string;
  error: string | null;
  conversations: string;
  report: string | null;
  /** What its job has settled on so far, so that another attempt goes on with the same. */
  posting: string | null;
}

export type ReviewChange = Partial<
  Pick<ReviewRow, 'state' | 'head' | 'released' | 'error' | 'conversations' | 'report' | 'posting'>
>;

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

    /** In one commit with its job. False if its idempotency key is taken. */
    insert(row: ReviewRow, job: NewJob): Promise<boolean> {
      return db.transaction().execute(async (trx) => {
        const query = trx.insertInto('reviews').values({ ...row, tenant });
        const result = await query.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
        return Boolean(result.numInsertedOrUpdatedRows && (await addJobs(trx, [job])));
      });
    },

    /** In one commit with the jobs that follow from it. Undefined, and no jobs, unless it was in one of those states. */
    update(id: string, from: readonly ReviewRow['state'][], change: ReviewChange, jobs: readonly NewJob[] = []) {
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
