import { workspacePath } from '../../connectors/paths.ts';
import type { FolderEntry, Sandbox } from '../../connectors/sandbox.ts';
import type { Page, PageQuery } from '../../protocol/common.ts';
import { BulkheadError } from '../../protocol/errors.ts';
import { toPage } from '../../store/paging.ts';
import type { Storage } from './storage.ts';
import type { Unpacks } from './unpacks.ts';
import type { Visit } from './visit.ts';
import type { Visits } from './visits.ts';

type Content = AsyncIterable<Uint8Array>;

export interface FileRequest {
  tenant: string;
  workspace: string;
  path: string;
  signal: AbortSignal;
}

/** Single files and folders of a workspace, for callers of the API. */
export class Files {
  readonly #visits: Visits;
  readonly #unpacks: Unpacks;
  readonly #storage: Storage;

  constructor(visits: Visits, unpacks: Unpacks, storage: Storage) {
    this.#visits = visits;
    this.#unpacks = unpacks;
    this.#storage = storage;
  }

  async *read({ tenant, workspace, path, signal }: FileRequest): AsyncGenerator<Uint8Array> {
    using visit = await this.#visits.open(tenant, workspace, { signal });
    yield* visit.sandbox.readFile(workspacePath(visit.sandbox.root, path));
  }

  async list(
    { tenant, workspace, path, signal }: FileRequest,
    { after = '', limit }: PageQuery,
  ): Promise<Page<FolderEntry>> {
    using visit = await this.#visits.open(tenant, workspace, { signal });
    const folder = workspacePath(visit.sandbox.root, path);
    const entries = await this.#unpacks.apart(visit.row, signal, () => visit.sandbox.list(folder));
    return toPage(
      entries.filter(({ name }) => name > after),
      limit,
      ({ name }) => name,
    );
  }

  /**
   * Takes its turn only when all of the content has come, so that a slow upload keeps no other writer waiting.
   * `bytes` is the content's size, if that is known.
   */
  async write({ tenant, workspace, path: given, signal }: FileRequest, content: Content, bytes = 0): Promise<void> {
    if (given.endsWith('/')) throw new BulkheadError('invalid_path', 'The path of a file cannot end in "/".');
    using visits = new DisposableStack();
    const open = async (takeTurn: boolean) =>
      visits.use(await this.#visits.open(tenant, workspace, { takeTurn, signal }));
    const upload = await open(false);
    const path = pathInside(upload.sandbox, given);
    if (upload.row.transactional) await this.#storage.checkRoom(tenant, { bytes });
    let turn!: Visit;
    async function* untilTurn(): Content {
      yield* content;
      turn = await open(true);
    }
    await upload.sandbox.writeFile(path, untilTurn());
    // A transactional upload went into the tree as it was then. If that has moved on, the file is copied over.
    const isStale = turn.row.transactional && turn.row.instance !== upload.row.instance;
    if (isStale) await turn.sandbox.writeFile(path, upload.sandbox.readFile(path));
    await (isStale ? turn : upload).commit();
  }

  async remove({ tenant, workspace, path, signal }: FileRequest): Promise<void> {
    using visit = await this.#visits.open(tenant, workspace, { takeTurn: true, signal });
    await visit.sandbox.remove(pathInside(visit.sandbox, path));
    if (await visit.commit()) this.#storage.freed(tenant);
  }
}

function pathInside({ root }: Sandbox, given: string): string {
  const path = workspacePath(root, given);
  if (path === '') throw new BulkheadError('invalid_path', 'The path must name something inside the workspace.');
  return path;
}
