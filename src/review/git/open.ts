import type { Engine, ReviewRequest } from '../types.ts';
import { withCheckout } from './checkout.ts';
import { pathLister } from './contents.ts';
import { FIRST_DEPTH, type Repository } from './repository.ts';

/** The repository is gone, or another's, once `work` has ended. */
export async function withRepository<Result>(
  { runtime }: Engine,
  { tenant, source, signal }: Pick<ReviewRequest, 'tenant' | 'source' | 'signal'>,
  work: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  if ('folder' in source) return withCheckout(source, signal, work);
  // Nothing is taken from the cache unasked, so that the remote checks the token each time.
  const asked = { depth: FIRST_DEPTH, find: async () => undefined, complete: async () => {} };
  const importer = await runtime.origins.importer();
  return importer.withClone({ tenant, ...source }, signal, (clone) =>
    work({ ...clone, ...asked, pathsOf: pathLister(clone.git) }),
  );
}
