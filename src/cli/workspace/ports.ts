import type { Client } from '../../client/index.ts';
import { queryNumber, validate } from '../../protocol/common.ts';
import type { Preview } from '../../protocol/previews.ts';
import { parseDuration } from '../duration.ts';
import { note, print, printJson } from '../output.ts';
import type { CommonOptions } from '../perform.ts';
import { printList, timeOf, type Columns } from '../table.ts';

interface ListOptions extends CommonOptions {
  id: string;
}

interface PortOptions extends ListOptions {
  port: string;
}

interface OpenOptions extends PortOptions {
  public?: boolean;
  private?: boolean;
  ttl?: string;
  path?: string;
}

const COLUMNS: Columns<Preview> = {
  PORT: ({ port }) => port,
  ACCESS: (preview) => (preview.public ? 'public' : 'private'),
  OPENED: ({ createdAt }) => timeOf(createdAt),
  URL: ({ url }) => url,
};

const numberOf = (port: string): number => validate(queryNumber(1, 65_535), port, 'port');

export async function list(client: Client, { id, json }: ListOptions): Promise<void> {
  await printList((await client.call('listPorts', { params: { workspace: id } })).items, COLUMNS, { json });
}

export async function open(client: Client, options: OpenOptions): Promise<void> {
  const { id, port, ttl, path, json } = options;
  const body = {
    port: numberOf(port),
    public: options.private ? false : options.public,
    expiresInMs: parseDuration(ttl, '--ttl'),
    path,
  };
  const opened = await client.call('openPort', { params: { workspace: id }, body });
  if (json) return printJson(opened);
  await print([opened.public ? opened.url + (path ?? '') : opened.link]);
  note(opened.public ? 'Anyone with this address can use it.' : `This link works until ${timeOf(opened.expiresAt)}.`);
}

export async function close(client: Client, { id, port, json }: PortOptions): Promise<void> {
  const number = numberOf(port);
  await client.call('closePort', { params: { workspace: id, port: String(number) } });
  if (json) await printJson({ port: number });
}
