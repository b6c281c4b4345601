import { availableParallelism } from 'node:os';
import type { Outcome } from '../../connectors/job-outcome.ts';
import { JobPool } from '../../connectors/job-pool.ts';
import { Pacer } from '../../platform/pacer.ts';
import type { TreeStore } from '../../store/trees/tree-store.ts';
import type { WorkspaceFolder } from '../files/locate.ts';
import type { Jobs } from './jobs.ts';
import type { BlobRequest, Job } from './messages.ts';

export interface JobContext {
  tenant: string;
  workspace: WorkspaceFolder;
  signal: AbortSignal;
  /** For a job that reads or stores blobs. */
  trees?: TreeStore;
}

/** Runs jobs on host folders in child processes, each of which serves one tenant. */
export class Workers {
  readonly #pool = new JobPool(import.meta, { maxChildren: 8 + 2 * availableParallelism(), maxPerKey: 4 });

  run<Name extends keyof Jobs>(
    job: Name,
    input: Parameters<Jobs[Name]>[1],
    { tenant, workspace, signal, trees }: JobContext,
  ): Promise<Awaited<ReturnType<Jobs[Name]>>> {
    return this.#pool.run({ name: job, tenant, signal }, async (child) => {
      child.send({ job, workspace, input } satisfies Job);
      for (;;) {
        const message = (await child.receive()) as BlobRequest | Outcome;
        if ('get' in message) child.send(await trees!.blobs(message.get));
        else if ('put' in message) child.send(await putAll(trees!, message.put.values()));
        else return message;
      }
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}

async function putAll(trees: TreeStore, blobs: Iterable<Buffer>): Promise<[]> {
  const pacer = new Pacer();
  for (const bytes of blobs) {
    await trees.putBlob(bytes);
    if (pacer.due) await pacer.pause();
  }
  return [];
}
