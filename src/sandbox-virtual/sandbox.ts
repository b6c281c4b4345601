import type { Egress } from '../connectors/egress/egress.ts';
import { fileNotFound, notAFile, notAFolder, rootNotRemovable, tooLongName } from '../connectors/file-errors.ts';
import type {
  CaptureRequest,
  Draft,
  ExecRequest,
  ExecResult,
  FileInfo,
  FolderEntry,
  Found,
  GlobQuery,
  GrepLine,
  GrepQuery,
  Sandbox,
  UnpackRequest,
} from '../connectors/sandbox.ts';
import { glob } from '../connectors/search/glob.ts';
import type { Network } from '../protocol/network.ts';
import type { BlobStore } from '../store/blob-store.ts';
import { writeContent } from '../store/trees/content.ts';
import { FILE_MODE, isName } from '../store/trees/format.ts';
import { merge } from '../store/trees/merge.ts';
import { overlay } from '../store/trees/overlay.ts';
import { StagedBlobs } from '../store/trees/staged-blobs.ts';
import { TreeStore, type ListingCache } from '../store/trees/tree-store.ts';
import { WorkingTree, type FolderNode, type TreeNode } from '../store/trees/working-tree.ts';
import { JobFiles } from './jobs/job-files.ts';
import { JobNetwork } from './jobs/job-network.ts';
import type { JobRunner } from './jobs/runner.ts';
import type { WorkspaceCommands } from './jobs/running.ts';
import { WORKSPACE, WORKSPACE_NAME, workspaceTreeOf } from './layout.ts';
import { checkGrowth, overLimit, type VirtualLimits } from './limits.ts';
import { locateInWorkspace } from './locate.ts';
import { TreeSource } from './tree-source.ts';

export interface SandboxParts {
  tenant: string;
  instanceId: string;
  blobs: BlobStore;
  listings: ListingCache;
  limits: VirtualLimits;
  runner: JobRunner;
  commands: WorkspaceCommands;
  egress: Egress | undefined;
  network: Network;
}

/** One line of changes to a tree. Each change is made whole or not at all. */
export class VirtualSandbox implements Sandbox {
  readonly root = WORKSPACE;
  readonly #parts: SandboxParts;
  readonly #staged: StagedBlobs;
  readonly #store: TreeStore;
  #tree: string;
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(parts: SandboxParts) {
    this.#parts = parts;
    this.#staged = new StagedBlobs(parts.blobs);
    this.#store = new TreeStore(this.#staged, parts.listings);
    this.#tree = parts.instanceId;
  }

  async stat(path: string): Promise<FileInfo> {
    return infoOf(await nodeAt(await this.#open(), path));
  }

  async list(path: string): Promise<FolderEntry[]> {
    const tree = await this.#open();
    const entries = await tree.list(await folderAt(tree, path));
    return [...entries.keys()].sort().map((name) => ({ name, ...infoOf(entries.get(name)!) }));
  }

  async *readFile(path: string): AsyncIterable<Uint8Array> {
    const tree = await this.#open();
    const node = await nodeAt(tree, path);
    if (node.kind !== 'file') throw notAFile(path);
    yield* tree.read(node);
  }

  async writeFile(path: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    // Looked up twice, so that a bad path is refused before an upload and a slow upload holds up no other change.
    await fileSlot(await this.#open(), path);
    const stored = await writeContent(this.#store, bounded(content, this.#parts.limits.maxBytes));
    await this.#edit(async (tree) => {
      const slot = await fileSlot(tree, path);
      await tree.set(slot.path, { kind: 'file', mode: slot.mode, ...stored });
    });
  }

  remove(path: string): Promise<void> {
    return this.#edit(async (tree) => {
      if (path === '') throw rootNotRemovable();
      const place = await locateInWorkspace(tree, path, 'keep');
      if (!place.node) throw fileNotFound(path);
      await tree.remove(place.path);
    });
  }

  async glob(query: GlobQuery, signal: AbortSignal): Promise<Found<string>> {
    return glob(new TreeSource(await this.#open()), query, signal);
  }

  grep(query: GrepQuery, signal: AbortSignal): Promise<Found<GrepLine>> {
    return this.#parts.runner.grep(this.#parts.tenant, this.#jobFiles(), query, signal);
  }

  exec(request: ExecRequest): Promise<ExecResult> {
    const { tenant, runner, commands, egress, network } = this.#parts;
    return commands.run(request.id, request.signal, async (signal) => {
      const files = this.#jobFiles();
      await folderAt(await WorkingTree.open(this.#store, files.root), request.cwd ?? '');
      const command = { ...request, signal };
      using way = new JobNetwork(egress, { tenant, network, secrets: request.boundSecrets ?? [] }, command);
      const { tree, ...result } = await runner.exec(tenant, files, command, way);
      if (tree === undefined || tree === files.root) return result;
      await files.accept(tree);
      await this.#change((current) => merge(this.#store, files.root, current, tree));
      return result;
    });
  }

  stop(execId: string): Promise<void> {
    return this.#parts.commands.stop(execId);
  }

  async capture(_trees: TreeStore, { signal }: CaptureRequest): Promise<string> {
    signal.throwIfAborted();
    const tree = await workspaceTreeOf(this.#store, this.#tree);
    await this.#staged.flush();
    return tree;
  }

  unpack(_trees: TreeStore, { tree: upper, replace, signal }: UnpackRequest): Promise<void> {
    return this.#edit(async (tree) => {
      // Only the hash is copied, so the tree has to be in this tenant's store already. A cached listing is no proof.
      await this.#store.blob(upper);
      const lower = await workspaceTreeOf(this.#store, this.#tree);
      const files = replace ? upper : await overlay(this.#store, lower, upper);
      signal.throwIfAborted();
      if (files !== lower) await tree.set([WORKSPACE_NAME], await this.#store.folder(files));
    });
  }

  async draft(): Promise<Draft | undefined> {
    await this.#lastChange;
    return this.#tree === this.#parts.instanceId ? undefined : { tree: this.#tree, blobs: await this.#staged.finish() };
  }

  #open(): Promise<WorkingTree> {
    return WorkingTree.open(this.#store, this.#tree);
  }

  #jobFiles(): JobFiles {
    return new JobFiles(this.#tree, this.#staged, this.#parts.listings, this.#parts.limits);
  }

  #edit(edit: (tree: WorkingTree) => Promise<void>): Promise<void> {
    return this.#change(async () => {
      const tree = await this.#open();
      await edit(tree);
      return tree.save();
    });
  }

  #change(next: (current: string) => Promise<string>): Promise<void> {
    const change = this.#lastChange.then(async () => {
      const tree = await next(this.#tree);
      checkGrowth(this.#parts.limits, await this.#store.folder(this.#tree), await this.#store.folder(tree));
      this.#tree = tree;
    });
    this.#lastChange = change.catch(() => {});
    return change;
  }
}

function infoOf(node: TreeNode): FileInfo {
  return {
    kind: node.kind,
    size: node.kind === 'file' ? node.size : 0,
    mode: node.kind === 'link' ? 0o777 : node.mode,
  };
}

async function nodeAt(tree: WorkingTree, path: string): Promise<TreeNode> {
  const { node } = await locateInWorkspace(tree, path);
  if (!node) throw fileNotFound(path);
  return node;
}

async function folderAt(tree: WorkingTree, path: string): Promise<FolderNode> {
  const node = await nodeAt(tree, path);
  if (node.kind !== 'folder') throw notAFolder(path);
  return node;
}

/** Where a file can be written, and the mode that it is to have. */
async function fileSlot(tree: WorkingTree, given: string) {
  const { node, path } = await locateInWorkspace(tree, given);
  if (node && node.kind !== 'file') throw notAFile(given);
  if (!path.every(isName)) throw tooLongName(given);
  return { path, mode: node?.mode ?? FILE_MODE };
}

async function* bounded(content: Uint8Array | AsyncIterable<Uint8Array>, maxBytes: number): AsyncIterable<Uint8Array> {
  let size = 0;
  for await (const piece of content instanceof Uint8Array ? [content] : content) {
    if ((size += piece.length) > maxBytes) throw overLimit(`${maxBytes} bytes`);
    yield piece;
  }
}
