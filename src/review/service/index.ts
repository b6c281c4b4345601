import type { ErrorBody } from '../../protocol/errors.ts';
import type { Job } from '../../runtime/outbox/job.ts';
import type { Audit } from '../../tenants/audit.ts';
import { Binding } from '../app/binding.ts';
import type { AppConfig } from '../app/config.ts';
import { GitHubApp } from '../app/github-app.ts';
import { Installations } from '../app/installations.ts';
import { followPull } from '../app/pull-events.ts';
import { INSTALLATION_JOB, PULL_JOB, QUESTION_JOB, type PullEvent, type Question } from '../app/webhook.ts';
import type { Engine } from '../types.ts';
import { Access, type AccessOptions } from './access.ts';
import type { Parts } from './parts.ts';
import { RELEASE_JOB, Reviews, RUN_JOB } from './reviews.ts';

/** About two hours in all. The first pause also lets GitHub finish a write that it did not answer. */
const THROUGH_AN_OUTAGE = { firstPauseMs: 2000, maxFailures: 16 };

export interface ReviewServiceOptions extends Engine, Pick<AccessOptions, 'policy' | 'guard'> {
  githubApp: AppConfig | undefined;
  audit: Audit;
  models: { check(name: string): void; defaultModel(): string | undefined };
}

/** Reviews as durable jobs, and the GitHub App if the operator has one. The engine is loaded by the first job. */
export function openReviewService(options: ReviewServiceOptions) {
  const { store, runtime, policy, guard, githubApp, models, audit } = options;
  const { outbox } = runtime;
  const app = githubApp && new GitHubApp(githubApp, guard);
  const access = new Access({ store, policy, guard, app });
  const reviews = new Reviews({ store, outbox, access, checkModel: (name) => models.check(name) });
  const installations = new Installations(store, reviews, audit);
  const parts: Parts = {
    store,
    runtime,
    access,
    reviews,
    installations,
    app,
    defaultModel: () => models.defaultModel(),
  };

  outbox.define<string>(RUN_JOB, {
    ...THROUGH_AN_OUTAGE,
    run: async (job) => (await import('./review-job.ts')).runReviewJob(parts, job),
    async onFailure({ tenant, payload }: Job<string>, error: ErrorBody) {
      const row = await store.forTenant(tenant).reviews.get(payload);
      if (row) await reviews.end(row, error);
    },
  });
  outbox.define<string>(RELEASE_JOB, {
    ...THROUGH_AN_OUTAGE,
    run: async (job) => (await import('./release-job.ts')).releaseReview(parts, job),
  });
  if (!app) return { reviews, installations };

  outbox.define<PullEvent>(PULL_JOB, { ...THROUGH_AN_OUTAGE, run: (job) => followPull(parts, job) });
  outbox.define<Question>(QUESTION_JOB, {
    ...THROUGH_AN_OUTAGE,
    run: async (job) => (await import('../app/questions.ts')).answerQuestion(parts, job),
  });
  outbox.define<number>(INSTALLATION_JOB, {
    ...THROUGH_AN_OUTAGE,
    run: async ({ tenant, payload: id, signal }) =>
      installations.follow(tenant, id, await app.installation(id, signal)),
  });
  return { reviews, installations, app, binding: new Binding(store, app, installations) };
}
