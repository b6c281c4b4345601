import { BulkheadError, type Client } from '../../client/index.ts';
import { describeFailure } from '../terminal.ts';
import { print, printJson, warn } from '../output.ts';
import type { CommonOptions } from '../perform.ts';

export interface RemoveOptions extends CommonOptions {
  ids: string[];
  force?: boolean;
}

/** One that fails does not keep the others from being deleted. */
export async function remove(client: Client, { ids, force, json }: RemoveOptions): Promise<void> {
  const deleted: string[] = [];
  const failed: { id: string; error: BulkheadError }[] = [];
  for (const id of new Set(ids)) {
    try {
      await client.call('deleteWorkspace', { params: { workspace: id } });
      deleted.push(id);
    } catch (error) {
      if (!(error instanceof BulkheadError)) throw error;
      if (force && error.type === 'workspace_not_found') continue;
      failed.push({ id, error });
      warn(`${id}: ${describeFailure(error)}`);
      process.exitCode = 1;
    }
  }
  await (json ? printJson({ deleted, failed }) : print(deleted));
}
