import type { Replicas } from '../support/replicas.ts';

/** Closing talks to the replicas, and can fail or be interrupted. None of them may outlive that. */
export function closeSurely(replicas: Replicas, cleanUp: AsyncDisposableStack) {
  const kill = () => replicas.all.forEach((replica) => replica.process?.child.kill('SIGKILL'));
  process.once('exit', kill);
  cleanUp.defer(() => replicas.close().finally(() => (kill(), process.off('exit', kill))));
}
