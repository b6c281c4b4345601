import { createHash, randomBytes } from 'node:crypto';
import { chown, mkdir, mkdtemp, readdir, readFile, realpath, rename, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { InstanceRef, WorkspaceRef } from '../connectors/connector.ts';
import { folderGone, ignoring } from './files/errors.ts';
import { flushFolder } from './files/folder.ts';
import type { Owner } from './files/locate.ts';
import { removeTree } from './files/remove.ts';

export type OwnedInstance = InstanceRef & { createdAt: number };

/** The host paths that belong to one sandbox. */
export interface InstanceFolders {
  workspace: string;
  home: string;
  tmp: string;
  state: string;
  /** For the server's own files. A jail never sees it. */
  scratch: string;
}

/** The folders of a sandbox that has no owner yet. */
export interface Draft {
  path: string;
  folders: InstanceFolders;
}

export interface RegistryOptions {
  root: string;
  installation: string;
  provider: string;
  /** False if workspaces are folders that someone else made. */
  makesFolders: boolean;
  /** Who gets the folders that commands write to, if they run as another user. */
  owner?: Owner;
}

const RECORDS = '.bulkhead';
const OWNER = 'owner.json';
const KEY = /^[0-9a-f]{24}$/;

/**
 * Knows which folders under a root are ours:
 *
 *     ROOT/INSTANCE_ID/      a workspace
 *     ROOT/.bulkhead/KEY/    its owner.json, home, tmp, state and scratch
 *
 * The key follows from the installation, provider, tenant and workspace id, so a repeated create finds the first. The
 * instance id is random, so it never names a folder that was there before.
 */
export class Registry {
  readonly #root: string;
  readonly #options: RegistryOptions;

  constructor(options: RegistryOptions) {
    this.#root = resolve(options.root);
    this.#options = options;
  }

  get owner(): Owner | undefined {
    return this.#options.owner;
  }

  /** Every step is one rename, so that racing or interrupted calls end with one sandbox. */
  async create(workspace: WorkspaceRef, takeSpare?: () => Draft | undefined): Promise<string> {
    const record = this.#recordOf(workspace);
    if (!(await readOwner(record))) await this.#record(workspace, takeSpare?.());
    const instanceId = (await readOwner(record))?.instanceId;
    if (!instanceId) throw folderGone();
    // The folder is made with the record and moved out once, so one that has vanished is never replaced.
    await rename(join(record, 'new'), join(this.#root, instanceId)).catch(ignoring('ENOENT'));
    await Promise.all([flushFolder(this.#root), flushFolder(join(this.#root, RECORDS))]);
    return instanceId;
  }

  /** Undefined unless this installation made that instance for that tenant and workspace. */
  async find(instance: InstanceRef): Promise<InstanceFolders | undefined> {
    if ((await readOwner(this.#recordOf(instance)))?.instanceId !== instance.instanceId) return undefined;
    const root = await realpath(this.#root);
    return foldersIn(this.#recordOf(instance, root), join(root, instance.instanceId));
  }

  /** A path for what concerns all of this installation's sandboxes. */
  folderFor(purpose: string): string {
    return join(this.#root, RECORDS, `${purpose}-${basename(this.#recordOf({ tenant: '', workspaceId: '' }))}`);
  }

  draftSpare(): Promise<Draft> {
    return this.#draft(this.#sparePrefix());
  }

  /** Those that an earlier server left. */
  async removeSpares(): Promise<void> {
    const names = await readdir(join(this.#root, RECORDS)).catch(ignoring('ENOENT'));
    for (const name of names?.filter((candidate) => candidate.startsWith(this.#sparePrefix())) ?? []) {
      const claimed = await this.#claim(join(this.#root, RECORDS, name));
      if (claimed) await removeTree(claimed);
    }
  }

  async *list(): AsyncIterable<OwnedInstance> {
    const keys = await readdir(join(this.#root, RECORDS)).catch(ignoring('ENOENT'));
    for (const key of keys?.filter((name) => KEY.test(name)) ?? []) {
      const record = join(this.#root, RECORDS, key);
      // Another installation's record may be closed to us.
      const owner = await readOwner(record).catch(ignoring('EACCES'));
      if (owner && this.#recordOf(owner) === record) yield owner;
    }
  }

  /** The record goes last, so that a removal that is cut off can be repeated. */
  async remove(instance: InstanceRef, folders: InstanceFolders): Promise<void> {
    for (const folder of Object.values(folders)) await removeTree(folder);
    await removeTree(this.#recordOf(instance));
  }

  async #draft(prefix: string): Promise<Draft> {
    await mkdir(join(this.#root, RECORDS), { recursive: true, mode: 0o700 });
    const path = await mkdtemp(join(await realpath(this.#root), RECORDS, prefix));
    try {
      const { makesFolders, owner: user } = this.#options;
      await mkdir(join(path, 'scratch'), 0o700);
      for (const name of ['home', 'tmp', 'state', ...(makesFolders ? ['new'] : [])]) {
        await mkdir(join(path, name), 0o700);
        if (user) await chown(join(path, name), user.uid, user.gid);
      }
      return { path, folders: foldersIn(path, join(path, 'new')) };
    } catch (error) {
      await removeTree(path);
      throw error;
    }
  }

  /** Moves a spare to a name of our own, so that no other server removes it meanwhile. Undefined if one has. */
  async #claim(spare: string): Promise<string | undefined> {
    const path = join(this.#root, RECORDS, `draft-${randomBytes(12).toString('hex')}`);
    return rename(spare, path).then(() => path, ignoring('ENOENT'));
  }

  #sparePrefix(): string {
    return `${basename(this.folderFor('spare'))}-`;
  }

  async #record({ tenant, workspaceId }: WorkspaceRef, spare: Draft | undefined): Promise<void> {
    const draft = (spare && (await this.#claim(spare.path))) ?? (await this.#draft('draft-')).path;
    try {
      const instanceId = randomBytes(12).toString('hex');
      const owner: OwnedInstance = { tenant, workspaceId, instanceId, createdAt: Date.now() };
      await writeFile(join(draft, OWNER), JSON.stringify(owner), { flush: true });
      await flushFolder(draft);
      await rename(draft, this.#recordOf(owner)).catch(ignoring('ENOTEMPTY', 'EEXIST'));
    } finally {
      await removeTree(draft);
    }
  }

  #recordOf({ tenant, workspaceId }: WorkspaceRef, root = this.#root): string {
    const { installation, provider } = this.#options;
    const hash = createHash('sha256').update(JSON.stringify([installation, provider, tenant, workspaceId]));
    return join(root, RECORDS, hash.digest('hex').slice(0, 24));
  }
}

function foldersIn(record: string, workspace: string): InstanceFolders {
  const own = (name: string): string => join(record, name);
  return { workspace, home: own('home'), tmp: own('tmp'), state: own('state'), scratch: own('scratch') };
}

async function readOwner(record: string): Promise<OwnedInstance | undefined> {
  const text = await readFile(join(record, OWNER), 'utf8').catch(ignoring('ENOENT'));
  try {
    const owner = JSON.parse(text ?? '') as OwnedInstance;
    return KEY.test(owner.instanceId) ? owner : undefined;
  } catch {
    // A damaged record proves no ownership, and must not keep the others from being listed.
    return undefined;
  }
}
