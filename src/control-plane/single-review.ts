import { newId } from '../platform/ids.ts';
import { runReview } from '../review/review.ts';
import { REVIEWER } from '../review/reviewer.ts';
import type { Review, ReviewRequest } from '../review/types.ts';
import { DEFAULT_TENANT } from './bootstrap.ts';
import type { Env } from './config.ts';
import { openStandalone, standaloneParts } from './standalone.ts';

export type SingleReview = Omit<ReviewRequest, 'tenant' | 'id' | 'defaultModel'>;

/** Opens the server's own runtime, in memory, and returns the function that reviews on it. */
export async function openReviews(
  env: Env,
  { model, sandbox }: Pick<SingleReview, 'model' | 'sandbox'>,
  cleanUp: AsyncDisposableStack,
): Promise<(request: SingleReview) => Promise<Review>> {
  const { defaultModel, ...parts } = standaloneParts(env);
  // A wrong name or a missing key is reported before anything is fetched.
  if (model !== undefined) parts.openModel(model);
  const programs = new Map([[REVIEWER.name, REVIEWER]]);
  const nothingKept = { dataDir: undefined, whenInUse: '', folder: process.cwd() };
  const engine = await openStandalone({ programs, ...parts, ...nothingKept }, cleanUp);
  engine.runtime.resume();
  const settings = { tenant: DEFAULT_TENANT, defaultModel, model, sandbox };
  return (request) => runReview(engine, { ...settings, id: newId('rev'), ...request });
}
