import { createModelCatalog } from '../agent/models/catalog.ts';
import { createAddressGuard } from '../platform/address-guard.ts';
import { newId } from '../platform/ids.ts';
import { runReview } from '../review/review.ts';
import { REVIEWER } from '../review/reviewer.ts';
import type { Review, ReviewRequest } from '../review/types.ts';
import { DEFAULT_TENANT } from './bootstrap.ts';
import type { Env } from './config.ts';
import { openStandalone, standaloneConfig } from './standalone.ts';

export type SingleReview = Omit<ReviewRequest, 'tenant' | 'id' | 'defaultModel'>;

/** Opens the server's own runtime, in memory, and returns the function that reviews on it. */
export async function openReviews(
  env: Env,
  { model, sandbox }: Pick<SingleReview, 'model' | 'sandbox'>,
  cleanUp: AsyncDisposableStack,
): Promise<(request: SingleReview) => Promise<Review>> {
  const config = standaloneConfig(env);
  const guard = createAddressGuard(config);
  const models = createModelCatalog({ env, guard });
  const openModel = (name: string) => models.openWithWindow(name, { operatorModels: true, secrets: new Map() });
  // A wrong name or a missing key is reported before anything is fetched.
  if (model !== undefined) openModel(model);
  const programs = new Map([[REVIEWER.name, REVIEWER]]);
  const nothingKept = { dataDir: undefined, whenInUse: '', folder: process.cwd() };
  const engine = await openStandalone({ programs, config, guard, openModel, ...nothingKept }, cleanUp);
  engine.runtime.resume();
  const settings = { tenant: DEFAULT_TENANT, defaultModel: models.defaultModel(), model, sandbox };
  return (request) => runReview(engine, { ...settings, id: newId('rev'), ...request });
}
