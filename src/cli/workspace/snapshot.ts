import type { Client } from '../../client/index.ts';
import { print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';

export interface SnapshotOptions extends CommonOptions {
  id: string;
  name?: string;
}

export async function snapshot(client: Client, { id, name, json }: SnapshotOptions): Promise<void> {
  const taken = await client.call('createSnapshot', { params: { workspace: id }, body: { name } });
  await (json ? printJson(taken) : print([taken.id]));
}
